#include "workload/command_workload.hpp"

#include <algorithm>
#include <cmath>
#include <system_error>
#include <utility>

#include "analysis/startup.hpp"
#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/size_grid.hpp"
#include "core/text.hpp"
#include "workload/step_loop.hpp"

namespace batchfit {
namespace {

constexpr std::string_view batch_placeholder = "{batch}";

void validate(const Command& command) {
  if (!has_placeholder(command.argv) && !command.from_env) {
    throw OptionError(
        "The command is never told the batch size. Put {batch} in its arguments, or pass "
        "`from_env` if it reads BATCHFIT_BATCH_SIZE.");
  }
  if (command.items && !(std::isfinite(*command.items) && *command.items > 0)) {
    throw OptionError(formatted("`items` must be above 0, not {}.", *command.items));
  }
}

Launch launch_for(const Command& command, BatchSize size) {
  const std::string number = std::to_string(size);
  Launch launch{.argv = command.argv, .environment = {{"BATCHFIT_BATCH_SIZE", number}}};
  for (std::string& argument : launch.argv) {
    argument = replace_all(argument, batch_placeholder, number);
  }
  return launch;
}

}  // namespace

bool has_placeholder(const std::vector<std::string>& argv) {
  return std::ranges::any_of(argv, [](const std::string& argument) {
    return argument.find(batch_placeholder) != std::string::npos;
  });
}

CommandWorkload::CommandWorkload(Command command, const Options& options,
                                 SupervisorSettings settings)
    : Workload(options, Residence::fresh_process),
      command_(std::move(command)),
      options_(options),
      budget_(options, &monitor()),
      supervisor_(options, std::move(settings), monitor(),
                  [this](Stream /*stream*/, std::string_view line) {
                    read_line(line);
                    return line;
                  }) {
  require_program(launch_for(command_, SizeGrid(options).first()).argv.at(0), "The command");
  validate(command_);
  const auto& pattern = command_.rate_regex ? command_.rate_regex : command_.items_regex;
  if (pattern) figure_regex_ = figure_pattern(*pattern, figure_option());
}

TrialReport CommandWorkload::run(const TrialRequest& request) {
  const double started = now_seconds();
  TrialReport report;
  budget_.refresh(0);
  budget_.warn_if_short(false, report);
  run_steps(request, options_, monitor(), report, [&] {
    Supervisor::Limits limits{budget_.resident_limit(false), options_.timeout,
                              request.seconds_left};
    if (limits.seconds_left) *limits.seconds_left -= now_seconds() - started;
    return run_once(request.batch_size, limits, report);
  });
  report.wall_seconds = now_seconds() - started;
  return report;
}

std::optional<StepTime> CommandWorkload::run_once(BatchSize size, const Supervisor::Limits& limits,
                                                  TrialReport& report) {
  const Launch launch = prepare_run(size);
  supervisor_.begin(formatted("batch size {}", size));
  try {
    supervisor_.start(launch);
  } catch (const std::system_error& error) {
    refuse_unstartable(error);
  }
  const Supervisor::End end = supervisor_.wait(limits);
  report.details.arenas = supervisor_.take_arenas();

  // A run that was over before it could be sampled, and too small for the kernel's own figure to
  // tell, has no known peak.
  constexpr double glimpse_seconds = 0.02;
  const ExitStatus& status = supervisor_.exit_status();
  const bool glimpsed = end == Supervisor::End::exited && !status.largest_peak_bytes &&
                        status.seconds < glimpse_seconds;
  if (const auto peak = supervisor_.memory().peak_bytes(); peak && !glimpsed) {
    report.host =
        budget_.reading(std::max(*peak, report.host ? report.host->peak_bytes : 0), false);
    report.host->enforced = true;
  }
  if (end != Supervisor::End::exited) {
    supervisor_.report_stop(end, limits, report);
    return std::nullopt;
  }
  report.details.total_seconds = status.seconds;
  report.details.exit_code = status.code;
  if (status.code == 0) {
    monitor().read_memory(report);
    return count_work(size, report);
  }
  supervisor_.report_failure(
      formatted("At batch size {}, the command {}", size, status.description), report);
  return std::nullopt;
}

std::optional<StepTime> CommandWorkload::count_work(BatchSize size, TrialReport& report) {
  supervisor_.note_pass();
  const double seconds = supervisor_.exit_status().seconds;
  if (!figure_regex_) {
    report.details.items = command_.items.value_or(static_cast<double>(size));
    return StepTime{seconds, *report.details.items};
  }

  const double figure = parse_printed_number(printed_figure_.value_or("")).value_or(0);
  if (figure > 0 && !command_.rate_regex) report.details.items = figure;
  if (figure > 0) return StepTime{seconds, command_.rate_regex ? figure * seconds : figure};

  report.outcome = Outcome::error;
  const std::string option = "--" + replace_all(figure_option(), "_", "-");
  report.message = printed_figure_ ? formatted("{} matched '{}', which is not a number above 0",
                                               option, one_line(*printed_figure_))
                                   : option + " matched no line";
  report.error = std::make_exception_ptr(WorkloadError(supervisor_.with_last_output(
      formatted("At batch size {}, the command succeeded but {}", size, report.message))));
  return std::nullopt;
}

Launch CommandWorkload::prepare_run(BatchSize size) {
  printed_figure_.reset();
  return launch_for(command_, size);
}

void CommandWorkload::read_line(std::string_view line) {
  if (!figure_regex_) return;
  if (const auto capture = figure_regex_->last_capture(line)) printed_figure_ = *capture;
}

std::string_view CommandWorkload::figure_option() const {
  return command_.rate_regex ? "rate_regex" : "items_regex";
}

void CommandWorkload::annotate(Result& result) const {
  supervisor_.annotate(result);
  monitor().annotate(result);
  if (command_.rate_regex) return;
  if (auto warning = startup_warning(result)) result.warnings.push_back(std::move(*warning));
}

}  // namespace batchfit
