#pragma once

#include <optional>
#include <string>
#include <utility>

#include "batchfit/result.hpp"
#include "report/style.hpp"

// The parts of a report that only a sweep has.
namespace batchfit {

/// A row for each size, with its throughput as a bar.
std::string render_size_table(const Result& result, const Style& style);
std::string render_findings(const Result& result, const Style& style);

/// For a preset's program: where its setting goes, and the line to put there.
std::optional<std::pair<std::string, std::string>> config_advice(const Result& result);

}  // namespace batchfit
