#include "cli/resume.hpp"

#include <algorithm>
#include <filesystem>
#include <tuple>

#include <fmt/ranges.h>

#include "batchfit/errors.hpp"
#include "cli/arguments.hpp"
#include "core/formatted.hpp"
#include "store/run_folder.hpp"

namespace batchfit {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

SearchArguments parse_sweep(const Words& words) {
  const Invocation invocation = parse_arguments(words);
  const auto* sweep = std::get_if<SearchArguments>(&invocation);
  if (sweep != nullptr && sweep->goal == Goal::sweep) return *sweep;
  throw OptionError("The sweep.json in the folder of `resume` describes no sweep.");
}

Words with_options(Words words, const Words& options) {
  words.insert(std::ranges::find(words, "--"), options.begin(), options.end());
  return words;
}

// All that the saved runs' figures and verdicts depend on.
auto conditions_of(const SearchArguments& arguments) {
  const auto& [model, preset, options] =
      std::tie(arguments.model, arguments.preset, arguments.options);
  Command measured = arguments.command;
  measured.keep_trials = false;
  return std::tuple(arguments.positionals, measured, arguments.worker, model.provider_options,
                    model.dims, model.inputs, model.provider, model.threads, model.batch_axis,
                    preset.name, preset.program, preset.confidence,
                    options.memory_limit.to_string(), options.max_latency);
}

}  // namespace

SearchArguments resumed(const SearchArguments& given) {
  const fs::path folder = fs::absolute(given.options.resume);
  const SweepPlan plan = RunFolder::read_plan(given.options.resume);
  const SearchArguments stored = parse_sweep(plan.arguments);
  SearchArguments arguments = parse_sweep(with_options(
      plan.arguments, {given.words.begin() + 1, std::ranges::find(given.words, "--")}));
  // The whole command line may have been typed again.
  if (!given.positionals.empty()) arguments.positionals = given.positionals;
  if (!given.command.argv.empty()) arguments.command.argv = given.command.argv;
  if (!given.command.env.empty()) arguments.command.env = given.command.env;
  if (!given.model.provider_options.empty()) {
    arguments.model.provider_options = given.model.provider_options;
  }
  if (!given.model.dims.empty()) arguments.model.dims = given.model.dims;
  if (!given.model.inputs.empty()) arguments.model.inputs = given.model.inputs;
  if (conditions_of(arguments) != conditions_of(stored)) {
    throw OptionError(
        "The sweep in the folder of `resume` measured something else, or under other limits. Give "
        "only the folder to go on with that, or start a new sweep.");
  }

  Options& options = arguments.options;
  Words changes;
  if (options.repeats != stored.options.repeats) {
    changes.push_back(formatted("--repeats={}", options.repeats));
  }
  if (options.batch_sizes != stored.options.batch_sizes) {
    changes.push_back(formatted("--batch-sizes={}", fmt::join(options.batch_sizes, ",")));
  }
  arguments.words = with_options(plan.arguments, changes);
  options.resume = folder.string();
  // Where the folder was moved to another machine, the user stands in the right place.
  std::error_code ignored;
  fs::current_path(plan.directory, ignored);
  return arguments;
}

}  // namespace batchfit
