#include "cli/arguments.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include <CLI/CLI.hpp>

#include "batchfit/errors.hpp"
#include "batchfit/version.hpp"
#include "cli/option_group.hpp"
#include "cli/thermal_arguments.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

constexpr const char* main_examples = R"(Examples:
  batchfit tune model.onnx --dim sequence_length=128
  batchfit max --memory-limit 8G -- python train.py --batch-size {batch}
  batchfit sweep --batch-sizes 32:256:32 -- ./classify --batch {batch}
  batchfit govern --target-temp 80 -- make -j16
  batchfit tune --help

Exit codes: 0 done, 1 the workload or a job failed, 2 bad usage, 3 nothing fits or too hot,
4 no sensor, 5 compare found a drop, 130 interrupted. govern passes on its command's.)";

constexpr const char* max_examples = R"(Examples:
  batchfit max model.onnx --dim sequence_length=128 --memory-limit 1GiB
  batchfit max --timeout 2m -- python train.py --batch-size {batch} --steps 3
  batchfit max --until-regex 'loss' -- python train.py --batch {batch} --out {trial_dir}
  batchfit max --from-env --multiple-of 8 -- ./run.sh
  size=$(batchfit max -- python train.py --batch-size {batch} --steps 3))";

constexpr const char* tune_examples = R"(Examples:
  batchfit tune model.onnx --provider cuda --max-latency 50ms
  batchfit tune --items 10000 -- python embed.py --batch-size {batch} --limit 10000
  batchfit tune --rate-regex '([0-9.]+) images/s' -- ./bench --batch {batch}
  batchfit tune --json --worker -- python worker.py)";

constexpr const char* sweep_examples =
    R"(Without --batch-sizes, it runs 64, 96, 128, 160, 192, 224, 256, 320 and 384.

Examples:
  batchfit sweep model.onnx --batch-sizes 8,16,32,64 --profile
  batchfit sweep --items 10000 -- python embed.py --batch-size {batch} --limit 10000
  batchfit sweep --preset birda --input recording.wav -- --tensorrt
  batchfit sweep --resume batch_debug_20260131_120000)";

double parse_interval(const std::string& text) {
  if (const auto milliseconds = parse_number(text)) return *milliseconds;
  if (const auto seconds = parse_duration(text)) return 1000 * *seconds;
  throw OptionError(
      formatted("--monitor-interval needs milliseconds, such as 200, not '{}'.", one_line(text)));
}

Objective parse_objective(const std::string& name) {
  if (const auto objective = objective_named(name)) return *objective;
  throw OptionError(formatted("--objective needs throughput or energy, not '{}'.", one_line(name)));
}

void add_search_options(CLI::App& app, Options& options, Goal goal) {
  OptionGroup sizes(app, "Sizes");
  sizes.size("--low", options.low, "Smallest size to try (default 1)");
  sizes.size("--high", options.high, "Largest size to try (default 65536)");
  sizes.size("--multiple-of", options.multiple_of, "Try only multiples of this");
  sizes.size("--preferred-multiple", options.preferred_multiple, "The same, unless none fits");
  sizes.custom("--batch-sizes", "LIST", "Try only these: 64,96,128 or 64:384:32",
               [&](const std::string& list) { options.batch_sizes = parse_batch_sizes(list); });
  sizes.size("--dataset-size", options.dataset_size, "No batch is larger than this");

  OptionGroup limits(app, "Limits");
  limits.text("--memory-limit", "SIZE", options.memory_limit,
              "8G, 7.5GB, '25% of total' (default 90% of free)");
  limits.share("--host-reserve", options.host_reserve, "Share of the host's memory to keep free");
  if (goal != Goal::sweep)
    limits.share("--headroom", options.headroom, "Taken off the largest size (default automatic)");
  limits.share("--tolerance", options.tolerance, "Speed to give for a smaller size (1%)");
  limits.seconds("--max-latency", options.max_latency, "Time allowed for a step");
  limits.number("--latency-percentile", options.latency_percentile,
                "Percentile for --max-latency (default 95)");
  limits.seconds("--timeout", options.timeout, "End a step or run that takes longer");
  limits.seconds("--time-budget", options.time_budget, "Then return the best size verified");
  limits.repeatable("--oom-pattern", "REGEX", options.oom_pattern,
                    "An error that means out of memory (repeatable)");

  OptionGroup telemetry(app, "Telemetry");
  telemetry.text("--gpu", "N|UUID|none", options.gpu, "The GPU to read (default: those in use)");
  telemetry.custom(
      "--monitor-interval", "MS", "Time between samples (default 200)",
      [&](const std::string& text) { options.monitor_interval = parse_interval(text); });
  telemetry.custom("--objective", "NAME", "Choose by throughput (default) or energy",
                   [&](const std::string& name) { options.objective = parse_objective(name); });
}

void add_sweep_options(CLI::App& app, SearchArguments& arguments) {
  OptionGroup sweep(app, "Sweep");
  sweep.size("--repeats", arguments.options.repeats, "Timed runs of each size (default 5)");
  sweep.text("--resume", "DIR", arguments.options.resume, "Go on with the sweep in this folder");
  sweep.toggle("--profile", arguments.profile, "Find the slow operators of ONNX Runtime");
  sweep.bytes("--large-allocation", arguments.options.large_allocation,
              "Report arena allocations from this size (1GiB)");

  OptionGroup presets(app, "Presets (any flags for the program go after --)");
  presets.text("--preset", "NAME", arguments.preset.name, "birda; --input names the recording");
  presets.text("--program", "PATH", arguments.preset.program, "Default: ./birda, then PATH");
  presets.number("--confidence", arguments.preset.confidence, "Least confidence (default 0.8)");
}

void add_workload_options(CLI::App& app, SearchArguments& arguments, Goal goal) {
  Command& command = arguments.command;
  OptionGroup commands(app, "Commands (after --, with {batch} for the size)");
  commands.toggle("--from-env", command.from_env, "It reads BATCHFIT_BATCH_SIZE instead");
  auto* items = commands.number("--items", command.items, "Each run does this much work");
  auto* counted = commands.text("--items-regex", "REGEX", command.items_regex,
                                "Read the work done from its output");
  commands.text("--rate-regex", "REGEX", command.rate_regex, "Read items/s from its output")
      ->excludes(items, counted);
  counted->excludes(items);
  commands.text("--rate-match", "WHICH", command.rate_match,
                "first, last (default), N, mean, median or max");
  commands.repeatable("--env", "NAME=VALUE", command.env,
                      "Set a variable, with placeholders (repeatable)");
  commands.text("--template", "FILE", command.template_file,
                "Fill in a copy, whose path is {config}");
  commands.toggle("--keep-trials", command.keep_trials,
                  "Keep each run's fresh folder, {trial_dir}");
  commands.seconds("--run-for", command.run_for, "Stop it after this long; it has then passed");
  commands.text("--until-regex", "REGEX", command.until_regex,
                "Or at a matching line; each is a step");
  commands.size("--matches", command.matches, "Lines to wait for (default 5)");
  commands.toggle("--worker", arguments.worker, "It loads once and runs steps on request");
  commands.seconds("--start-timeout", arguments.start_timeout,
                   "Time for a worker or model to load");

  OnnxModel& model = arguments.model;
  OptionGroup models(app, "ONNX models");
  models.repeatable("--dim", "NAME=SIZE", model.dims, "Size of a free axis (repeatable)");
  models.repeatable("--input", "NAME=FILE.npy", model.inputs, "Real samples (repeatable)");
  models.text("--batch-axis", "NAME|INDEX", model.batch_axis, "If it is not found by itself");
  models.text("--provider", "NAME", model.provider, "cpu, cuda, tensorrt, ... (default: a GPU's)");
  models.repeatable("--provider-option", "NAME=VALUE", model.provider_options,
                    "For that provider (repeatable)");
  models.size("--threads", model.threads, "Threads for each run");
  models.text("--python", "PATH", model.python, "An interpreter that has onnxruntime");

  OptionGroup output(app, "Output");
  output.toggle("--json", arguments.json, "Print the whole result as JSON");
  output.toggle("-q,--quiet", arguments.quiet, "Print only the answer and warnings");
  output.text("--output-dir", "DIR", arguments.options.output_dir,
              goal == Goal::sweep ? "Default: batch_debug_DATE_TIME"
                                  : "Save the result, logs and report here");
  if (goal == Goal::sweep) return;
  output.text("--cache-key", "KEY", arguments.options.cache_key,
              "Remember the answer for this hardware");
  output.text("--report", "FILE.html", arguments.report, "Write the report as a page");
  output.text("--log", "FILE", arguments.log_file, "Append the workload's output here");
}

class Help : public CLI::Formatter {
 public:
  Help() { column_width(30); }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (app->get_option_no_throw("COMMAND") != nullptr) {
      return formatted("Usage: {} [OPTIONS] -- COMMAND...\n", name);
    }
    if (app->get_option_no_throw("MODEL") == nullptr) return Formatter::make_usage(app, name);
    return formatted("Usage: {0} [OPTIONS] MODEL.onnx\n       {0} [OPTIONS] -- COMMAND...\n", name);
  }
  std::string make_positionals(const CLI::App* /*app*/) const override { return ""; }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_max() > 0 ? " " + option->get_type_name() : "";
  }
};

CLI::App* add_search_command(CLI::App& app, SearchArguments& arguments, Goal goal,
                             const char* description, const char* examples) {
  CLI::App* command =
      app.add_subcommand(std::string(to_string(goal)), description)->footer(examples);
  command->add_option("MODEL")->expected(0, -1)->take_all()->allow_extra_args()->each(
      [&](const std::string& word) { arguments.positionals.push_back(word); });
  if (goal == Goal::sweep) add_sweep_options(*command, arguments);
  add_search_options(*command, arguments.options, goal);
  add_workload_options(*command, arguments, goal);
  return command;
}

CLI::App* add_report_command(CLI::App& app, ReportArguments& arguments) {
  CLI::App* command = app.add_subcommand("report", "Rebuild a report, or compare several results");
  command->footer("Each SOURCE is the folder of a sweep, a result.json or a batch_results.csv.");
  command->add_option("SOURCE", arguments.sources)->required();
  OptionGroup output(*command, "Output");
  output.text("-o,--output", "FILE.html", arguments.output,
              "Default: beside the source, or comparison.html");
  output.text("--output-dir", "DIR", arguments.output_dir, "Write report.html here");
  output.toggle("--json", arguments.json, "Print the results as JSON");
  return command;
}

CLI::App* add_compare_command(CLI::App& app, CompareArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("compare", "Fail when a new result is worse than an old one");
  command->footer(
      "OLD and NEW are what --json printed, or the folders of --output-dir. A drop exits 5.");
  command->add_option("OLD", arguments.before)->required();
  command->add_option("NEW", arguments.after)->required();
  OptionGroup gate(*command, "Gate");
  gate.share("--max-drop", arguments.max_drop,
             "In the largest size or the throughput (default 10%)");
  gate.toggle("--force", arguments.force, "Compare even results from different hardware");
  OptionGroup output(*command, "Output");
  output.toggle("--markdown", arguments.markdown, "Print a table for a pull request");
  output.toggle("--json", arguments.json, "Print the changes as JSON");
  return command;
}

}  // namespace

Invocation parse_arguments(std::vector<std::string> words) {
  SearchArguments search;
  search.words = words;
  // Everything after "--" is the command's, exactly as it is.
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    search.command.argv.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }

  CLI::App app("Finds the largest safe and the fastest batch size, and the load that stays cool.",
               "batchfit");
  app.formatter(std::make_shared<Help>());
  app.set_version_flag("-V,--version", formatted("batchfit {}", version));
  app.require_subcommand(0, 1);
  const CLI::App* max =
      add_search_command(app, search, Goal::max, "Find the largest safe batch size", max_examples);
  const CLI::App* tune =
      add_search_command(app, search, Goal::tune, "Find the fastest batch size", tune_examples);
  add_search_command(app, search, Goal::sweep, "Time a list of sizes, and show why some are slow",
                     sweep_examples);
  ReportArguments report;
  const CLI::App* report_command = add_report_command(app, report);
  CompareArguments comparison;
  const CLI::App* compare_command = add_compare_command(app, comparison);
  ThermalArguments thermal(app);
  DoctorArguments doctor;
  CLI::App* doctor_command =
      app.add_subcommand("doctor", "Show the CPUs, GPUs, memory, limits and sensors found");
  doctor_command->add_flag("--json", doctor.json, "Print them as JSON");
  CacheArguments cache;
  CLI::App* cache_command = app.add_subcommand("cache", "List or clear the remembered answers");
  cache_command->add_subcommand("list", "Show them, the newest first")
      ->add_flag("--json", cache.json, "Print them whole, as JSON");
  const CLI::App* clear = cache_command->add_subcommand("clear", "Remove them, and no other file");
  cache_command->require_subcommand(1);
  app.footer(main_examples);

  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return TextToPrint{app.help()};
  } catch (const CLI::CallForVersion& shown) {
    return TextToPrint{std::string(shown.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw OptionError(formatted("{}. {}See 'batchfit {}--help'.", one_line(error.what()),
                                search.positionals.size() > 1 || thermal.has_stray_words()
                                    ? "Put -- before a command. "
                                    : "",
                                chosen.empty() ? "" : chosen[0]->get_name() + " "));
  }

  if (auto invocation = thermal.chosen(search.command.argv)) return *std::move(invocation);
  if (doctor_command->parsed()) return doctor;
  cache.clear = clear->parsed();
  if (cache_command->parsed()) return cache;
  if (compare_command->parsed()) return comparison;
  if (report_command->parsed()) return report;
  if (app.get_subcommands().empty()) throw OptionError("Name a subcommand.\n\n" + app.help());
  if (!max->parsed()) search.goal = tune->parsed() ? Goal::tune : Goal::sweep;
  return search;
}

}  // namespace batchfit
