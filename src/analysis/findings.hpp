#pragma once

#include <string>
#include <vector>

#include "batchfit/result.hpp"

// The parts of a diagnosis. Each adds to `result.findings`, given the row of the answer.
namespace batchfit {

/// Sizes that are slower than a smaller one, and large allocations.
void find_degradation(Result& result);
/// What the counters say holds the device back, and what an item costs in energy.
void find_bottlenecks(Result& result, const SizeSummary& answer);
/// From profiles.
void find_slow_operators(Result& result, const SizeSummary& answer);

/// Such as "GPU utilization averaged 95% (at most 100%), ...". Empty if it is unknown.
std::string describe_utilization(const SizeSummary& size);
/// "64", "64 and 96", "64, 96 and 128".
std::string list_in_words(const std::vector<std::string>& items);

}  // namespace batchfit
