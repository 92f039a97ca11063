#pragma once

#include <string>
#include <vector>

#include "batchfit/result.hpp"

namespace batchfit {

/// A result with its rows, under the name that tells it from the others on a chart.
struct NamedResult {
  std::string name;
  Result result;
};

/// Throughput, latency and memory against the batch size, with a line for each result.
std::string draw_size_charts(const std::vector<NamedResult>& results);
/// A chart over time for each reading that has a value.
std::string draw_telemetry(const std::vector<Sample>& samples);

}  // namespace batchfit
