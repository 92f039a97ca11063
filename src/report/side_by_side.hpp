#pragma once

#include <string>
#include <vector>

#include "report/result_charts.hpp"
#include "report/style.hpp"

// Several results in one report, for the terminal and the page alike.
namespace batchfit {

std::vector<std::string> comparison_titles();
std::vector<std::string> comparison_row(const NamedResult& named);
/// Which is the fastest, and by how much.
std::string compare_in_words(const std::vector<NamedResult>& results);
std::string render_comparison(const std::vector<NamedResult>& results, const Style& style);

}  // namespace batchfit
