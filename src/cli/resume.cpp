#include "cli/resume.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "batchfit/errors.hpp"
#include "cli/arguments.hpp"
#include "core/text.hpp"
#include "store/run_folder.hpp"

namespace batchfit {
namespace {

namespace fs = std::filesystem;

SearchArguments parse_sweep(const std::vector<std::string>& words) {
  const Invocation invocation = parse_arguments(words);
  const auto* sweep = std::get_if<SearchArguments>(&invocation);
  if (sweep != nullptr && sweep->goal == Goal::sweep) return *sweep;
  throw OptionError("The sweep.json in the folder of `resume` describes no sweep.");
}

auto target_of(const SearchArguments& arguments) {
  return std::tie(arguments.positionals, arguments.command.argv, arguments.preset.name,
                  arguments.model.inputs);
}

}  // namespace

SearchArguments resumed(const SearchArguments& given) {
  const fs::path folder = fs::absolute(given.options.resume);
  const SweepPlan plan = RunFolder::read_plan(given.options.resume);
  SearchArguments arguments = parse_sweep(plan.arguments);
  if (target_of(given) != target_of(SearchArguments{})) {
    if (target_of(given) != target_of(arguments)) {
      throw OptionError(
          "The sweep in the folder of `resume` measured something else. Give only the folder to go "
          "on with that, or start a new sweep.");
    }
    arguments = given;
  } else {
    std::vector<std::string> words = plan.arguments;
    words.insert(std::ranges::find(words, "--"), given.words.begin() + 1,
                 std::ranges::find(given.words, "--"));
    arguments = parse_sweep(words);
    // Where the folder was moved to another machine, the user stands in the right place.
    std::error_code ignored;
    fs::current_path(plan.directory, ignored);
  }
  arguments.options.resume = folder.string();
  return arguments;
}

}  // namespace batchfit
