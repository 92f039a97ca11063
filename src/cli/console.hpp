#pragma once

#include <string>
#include <string_view>

namespace batchfit {

/// Writes a result to stdout. If it cannot, it says so on stderr and the work goes on.
void print_output(std::string_view text);
[[nodiscard]] bool has_lost_output();

void print_error(std::string_view message);
/// `message` with its `option_names` as --option-names.
std::string with_flags(std::string_view message);
/// For an error that names options.
void print_usage_error(std::string_view message);
/// Prints `message`, and returns the exit code for the signal that came.
int report_interrupt(std::string_view message);

}  // namespace batchfit
