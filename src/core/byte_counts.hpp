#pragma once

#include <algorithm>

#include "batchfit/types.hpp"

namespace batchfit {

/// No count of bytes is taken to be above this, which leaves room to subtract one from another.
inline constexpr Bytes most_bytes = Bytes{1ULL << 62U};

/// A sum that stops at `most_bytes`, for figures that a log or a file supplied.
constexpr Bytes add_bytes(Bytes total, Bytes more) {
  return total + std::clamp<Bytes>(more, 0, most_bytes - total);
}

}  // namespace batchfit
