#pragma once

#include <optional>
#include <string>
#include <vector>

namespace batchfit {

struct ReportArguments {
  std::vector<std::string> sources;
  std::optional<std::string> output;
  std::optional<std::string> output_dir;
  bool json = false;
};

/// Prints the report of saved results, and writes its page. Throws OptionError or SaveError.
void run_report_command(const ReportArguments& arguments);

}  // namespace batchfit
