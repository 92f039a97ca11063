#pragma once

#include <string>
#include <string_view>

// JSON holds only UTF-8, and a path or an argument may be any bytes.
namespace batchfit {

/// With % and each byte outside ASCII written as %XX.
std::string percent_encoded(std::string_view bytes);
std::string percent_decoded(std::string_view text);

}  // namespace batchfit
