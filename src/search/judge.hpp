#pragma once

#include "search/context.hpp"

namespace batchfit {

/// Holds a report's figures against the options, and sets its outcome and message.
void judge(const SearchContext& context, BatchSize size, TrialReport& report);

/// Steps whose median is enough to call a size too slow for `max_latency`.
inline constexpr int latency_probe_steps = 3;

/// The fewest steps in which `latency_percentile` is not simply the slowest.
int latency_verification_steps(const Options& options);

}  // namespace batchfit
