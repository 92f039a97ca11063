#pragma once

#include <optional>
#include <string>
#include <vector>

#include "batchfit/options.hpp"
#include "batchfit/result.hpp"
#include "workload/command_workload.hpp"
#include "workload/onnx_model.hpp"

namespace batchfit {

/// The arguments of `max` and `tune`.
struct SearchArguments {
  Goal goal = Goal::max;
  Options options;
  /// What stood before "--" without being an option: normally a model, or nothing.
  std::vector<std::string> positionals;
  OnnxModel model;
  Command command;
  bool worker = false;
  std::optional<double> start_timeout;
  std::optional<std::string> log_file;
  bool json = false;
  bool quiet = false;
};

/// Runs the search, prints its result, and returns the exit code. Throws OptionError.
int run_search_command(const SearchArguments& arguments);

}  // namespace batchfit
