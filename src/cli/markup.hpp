#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace batchfit {

/// Words to type or to look for, each with its meaning.
using Terms = std::vector<std::pair<std::string, std::string>>;

/// A way to write the manual. Each part takes plain text.
struct Markup {
  std::string (*title)(std::string_view summary);
  std::string (*heading)(std::string_view text);
  std::string (*paragraph)(std::string_view text);
  std::string (*usages)(const std::vector<std::string>& lines);
  std::string (*examples)(const std::vector<std::string_view>& lines);
  std::string (*terms)(std::string_view title, const Terms& terms);
};

Markup roff_markup();
Markup markdown_markup();

}  // namespace batchfit
