#pragma once

#include "batchfit/options.hpp"
#include "batchfit/search.hpp"
#include "core/size_grid.hpp"
#include "search/trial_log.hpp"

namespace batchfit {

/// What the parts of one search share.
struct SearchContext {
  Goal goal;
  Options options;
  WarmUp warm_up;
  SizeGrid grid;
  TrialLog log = {};

  /// A trial that decides whether `size` fits: with its warm-up, two steps or one whole run.
  [[nodiscard]] TrialRequest probe(BatchSize size, int steps = 1) const {
    return {.batch_size = size, .warmup_steps = warm_up == WarmUp::never ? 0 : 1, .steps = steps};
  }

  /// A trial that adds timed steps, and is a probe if the size is new.
  [[nodiscard]] TrialRequest timing(BatchSize size, int steps = 1) const {
    if (!log.is_passing(size)) return probe(size, steps);
    return {.batch_size = size,
            .warmup_steps = warm_up == WarmUp::every_trial ? 1 : 0,
            .steps = steps,
            .timing_only = true};
  }
};

}  // namespace batchfit
