#pragma once

#include <string>

namespace batchfit {

struct CompareArguments {
  std::string before;
  std::string after;
  double max_drop = 0.1;
  bool force = false;
  bool markdown = false;
  bool json = false;
};

/// Prints what changed, and returns the exit code. Throws OptionError.
int run_compare_command(const CompareArguments& arguments);

}  // namespace batchfit
