#pragma once

#include <optional>

#include "search/context.hpp"

namespace batchfit {

/// Checks whether the largest passing size crawls: three times slower per item than the best
/// smaller one. Both are timed again first, since a busy machine slows every size. Returns the
/// trial needed to tell, or records the verdict in the log.
std::optional<TrialRequest> check_slowdown(SearchContext& context);

}  // namespace batchfit
