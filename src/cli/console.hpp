#pragma once

#include <string_view>

namespace batchfit {

/// Writes a result to stdout. Throws std::runtime_error if it cannot.
void print_output(std::string_view text);

void print_error(std::string_view message);
/// For an OptionError, whose `option_names` become --option-names.
void print_usage_error(std::string_view message);

}  // namespace batchfit
