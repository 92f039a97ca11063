#pragma once

#include <string>
#include <string_view>

namespace batchfit {

/// Writes a result to stdout. Throws std::runtime_error if it cannot.
void print_output(std::string_view text);

void print_error(std::string_view message);
/// `message` with its `option_names` as --option-names.
std::string with_flags(std::string_view message);
/// For an error that names options.
void print_usage_error(std::string_view message);

}  // namespace batchfit
