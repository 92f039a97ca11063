#pragma once

#include <cstdint>
#include <string>

#include "batchfit/types.hpp"

namespace batchfit {

/// How to run a global batch in pieces that fit.
struct Plan {
  /// For one rank and one forward pass.
  BatchSize micro_batch_size = 0;
  std::int64_t accumulation_steps = 0;
  std::int64_t world_size = 0;
  /// The product of those three.
  BatchSize global_batch_size = 0;
  BatchSize requested_batch_size = 0;
  /// The arithmetic, then what differs from the request or would run better, in plain words.
  std::string reason = {};

  [[nodiscard]] bool exact() const { return global_batch_size == requested_batch_size; }
  bool operator==(const Plan&) const = default;
};

/// The largest micro-batch, up to `max_batch_size`, that keeps the global batch exact. If the ranks
/// cannot share it equally, the nearest global batch that they can. Throws OptionError.
Plan plan(BatchSize global_batch_size, BatchSize max_batch_size, std::int64_t world_size = 1);

}  // namespace batchfit
