#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "report/result_charts.hpp"
#include "report/style.hpp"

// Sweeps and comparisons in words, for the terminal and the page alike.
namespace batchfit {

/// A row for each size, with its throughput as a bar.
std::string render_size_table(const Result& result, const Style& style);
std::string render_findings(const Result& result, const Style& style);

/// For a preset's program: where its setting goes, and the line to put there.
std::optional<std::pair<std::string, std::string>> config_advice(const Result& result);

std::vector<std::string> comparison_titles();
std::vector<std::string> comparison_row(const NamedResult& named);
/// Which is the fastest, and by how much.
std::string compare_in_words(const std::vector<NamedResult>& results);
std::string render_comparison(const std::vector<NamedResult>& results, const Style& style);

}  // namespace batchfit
