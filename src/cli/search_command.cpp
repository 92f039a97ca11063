#include "cli/search_command.hpp"

#include <csignal>
#include <memory>

#include <fmt/format.h>

#include "batchfit/errors.hpp"
#include "cli/console.hpp"
#include "cli/exit_code.hpp"
#include "core/text.hpp"
#include "report/progress.hpp"
#include "report/terminal_report.hpp"
#include "run/search_run.hpp"

namespace batchfit {
namespace {

enum class Target { model, command, worker };

Target find_target(const SearchArguments& arguments) {
  const auto& positionals = arguments.positionals;
  const bool has_command = !arguments.command.argv.empty();
  if (positionals.empty() && has_command) {
    return arguments.worker ? Target::worker : Target::command;
  }
  if (positionals.empty()) {
    throw OptionError(
        "Nothing to measure. Give MODEL.onnx, or -- and then a command with {batch}.");
  }
  if (has_command) {
    throw OptionError(fmt::format("'{}' stands before --. Give a model or a command, not both.",
                                  one_line(positionals[0])));
  }
  const bool starts_with_program =
      !to_lower(positionals[0]).ends_with(".onnx") && find_program(positionals[0]);
  if (positionals.size() > 1 || arguments.worker || starts_with_program) {
    throw OptionError(
        fmt::format("'{}' was not expected. Give one model, or put -- before a command.",
                    one_line(starts_with_program ? positionals[0] : positionals.back())));
  }
  return Target::model;
}

// An option that would be ignored is a misunderstanding worth stopping for.
void refuse_foreign_options(const SearchArguments& arguments, Target target) {
  const auto only_for = [](bool applies, std::string_view what,
                           std::initializer_list<std::pair<std::string_view, bool>> options) {
    for (const auto& [name, given] : options) {
      if (given && !applies) throw OptionError(fmt::format("`{}` applies only to {}.", name, what));
    }
  };
  const OnnxModel& model = arguments.model;
  const Command& command = arguments.command;
  only_for(target == Target::model, "an ONNX model",
           {{"python", model.python.has_value()},
            {"provider", model.provider.has_value()},
            {"threads", model.threads.has_value()},
            {"batch_axis", model.batch_axis.has_value()},
            {"dim", !model.dims.empty()},
            {"input", !model.inputs.empty()}});
  only_for(target == Target::command, "a command that is run once for each trial",
           {{"from_env", command.from_env},
            {"items", command.items.has_value()},
            {"items_regex", command.items_regex.has_value()},
            {"rate_regex", command.rate_regex.has_value()}});
  only_for(target != Target::command, "a worker or an ONNX model",
           {{"start_timeout", arguments.start_timeout.has_value()}});
  if (target == Target::worker && has_placeholder(command.argv)) {
    throw OptionError(
        "A `worker` is told each size on its input. Take {batch} out of its command.");
  }
}

std::unique_ptr<Workload> make_workload(const SearchArguments& arguments, Heartbeat heartbeat) {
  const Target target = find_target(arguments);
  refuse_foreign_options(arguments, target);
  SupervisorSettings settings{arguments.log_file, std::move(heartbeat)};
  if (target == Target::command) {
    return std::make_unique<CommandWorkload>(arguments.command, arguments.options,
                                             std::move(settings));
  }
  Worker worker{.argv = arguments.command.argv};
  if (target == Target::model) {
    OnnxModel model = arguments.model;
    model.path = arguments.positionals[0];
    worker = make_onnx_worker(model);
  }
  worker.start_timeout = arguments.start_timeout;
  return std::make_unique<WorkerWorkload>(std::move(worker), arguments.options,
                                          std::move(settings));
}

void print_result(const Result& result, const SearchArguments& arguments) {
  const bool report_on_stdout = !arguments.json && !arguments.quiet && terminal_columns(stdout);
  if (report_on_stdout) {
    print_output(render_report(result, Style::of(stdout)));
    return;
  }

  const Style style = Style::of(stderr);
  write_text(stderr,
             arguments.quiet ? render_warnings(result, style) : render_report(result, style));
  if (arguments.json) {
    print_output(result.to_json() + "\n");
  } else if (!result.interrupted) {
    print_output(fmt::format("{}\n", result.batch_size));
  }
}

void print_failure(const Result& learned, const SearchArguments& arguments, std::string message) {
  const Style style = Style::of(stderr);
  Result shown = learned;
  shown.limited_by.reset();  // No size is to be marked as the answer.
  if (!arguments.quiet) {
    write_text(stderr, render_trials(shown, style) + render_warnings(shown, style));
  }
  if (learned.max_batch_size > 0 && learned.trials.back().outcome == Outcome::error) {
    message += fmt::format(
        "\nSizes up to {} passed. If this error means out of memory, name it with --oom-pattern.",
        learned.max_batch_size);
  }
  print_error(message);
}

}  // namespace

int run_search_command(const SearchArguments& arguments) {
  arguments.options.validate();
  Progress progress(stderr, Style::of(stderr));
  Heartbeat heartbeat;
  TrialObserver observer;
  if (!arguments.quiet) {
    heartbeat = [&](Bytes held_bytes) { progress.beat(held_bytes); };
    observer = {[&](const TrialRequest& request) { progress.begin(request); },
                [&](const Trial& trial) { progress.end(trial); }};
  }
  const std::unique_ptr<Workload> workload = make_workload(arguments, heartbeat);

  catch_interrupts();
  SearchRun search(arguments.goal, arguments.options, *workload);
  const auto run = [&] {
    try {
      Result result = search.run(observer);
      progress.finish();
      return result;
    } catch (...) {
      progress.finish();
      throw;
    }
  };
  try {
    print_result(run(), arguments);
    return exit_code::done;
  } catch (const Interrupted&) {
    Result learned = search.snapshot();
    learned.interrupted = true;
    print_result(learned, arguments);
    print_error(learned.batch_size > 0 ? "Interrupted." : "Interrupted before any size passed.");
    return exit_code::after_signal(pending_interrupt().value_or(SIGINT));
  } catch (const NothingFitsError& error) {
    print_failure(search.snapshot(), arguments, error.what());
    return exit_code::nothing_fits;
  } catch (const WorkloadError& error) {
    print_failure(search.snapshot(), arguments, error.what());
    return exit_code::failed;
  }
}

}  // namespace batchfit
