#include "core/temperature_text.hpp"

#include <algorithm>

#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/regex.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

constexpr std::string_view number = R"((?<![\w.,])([-+]?\d+(?:[.,]\d+)?))";

Regex with_unit(std::string_view unit) {
  // The first branch steps over what is in parentheses, closed or not.
  return {formatted(R"(\([^)]*\)?(*SKIP)(*FAIL)|{} ?(?:(?:\xC2?[\xB0\xBA]|'|deg(?:rees)?) ?)?{}\b)",
                    number, unit),
          ""};
}

std::optional<double> find_number(const Regex& pattern, std::string_view line) {
  const auto found = pattern.last_capture(line);
  if (!found) return std::nullopt;
  return parse_number(replace_all(replace_all(*found, "+", ""), ",", "."));
}

}  // namespace

std::optional<double> parse_temperature(std::string_view text) {
  static const Regex celsius = with_unit("C(?:elsius)?");
  static const Regex fahrenheit = with_unit("F(?:ahrenheit)?");
  static const Regex bare(formatted(R"({}(?![\w.]*\w))", number), "");
  const std::string plain = strip_escapes(text);
  std::optional<double> marked;
  std::optional<double> unmarked;
  // `sensors` goes on with its limits on lines of their own, which open with a parenthesis too.
  for (const std::string_view line : split(plain, "\r\n")) {
    marked = std::max(marked, find_number(celsius, line));
    if (const auto value = find_number(fahrenheit, line)) {
      marked = std::max(marked, std::optional((*value - 32) / 1.8));
    }
    if (const auto value = find_number(bare, line)) {
      unmarked = std::max(unmarked, std::optional(*value >= 1000 ? *value / 1000 : *value));
    }
  }
  return marked ? marked : unmarked;
}

std::string format_celsius(double celsius) {
  return replace_all(formatted("{:.1f} °C", celsius), ".0 ", " ");
}

}  // namespace batchfit
