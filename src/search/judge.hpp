#pragma once

#include "search/context.hpp"

namespace batchfit {

/// Holds a report's figures against the options, and sets its outcome and message.
void judge(const SearchContext& context, BatchSize size, TrialReport& report);

}  // namespace batchfit
