#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace batchfit {

/// The highest temperature in a program's output or in a file, in °C.
///
/// Numbers with a unit count ("+61.0°C", "temp=48.3'C", "140 °F"), unless they are in parentheses,
/// where `sensors` puts its limits. If there is none, the last number of each line counts, and
/// from 1000 up it is in thousandths, as the kernel writes it.
std::optional<double> parse_temperature(std::string_view text);

std::string format_celsius(double celsius);

}  // namespace batchfit
