#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace batchfit {

using BatchSize = std::int64_t;
using Bytes = std::int64_t;

/// How one trial ended.
enum class Outcome {
  ok,
  memory_limit,   ///< Its peak was above the limit.
  out_of_memory,  ///< An allocation failed, or the kernel killed it.
  size_limit,     ///< Too large for a reason other than memory, such as 32-bit indexing.
  too_small,
  timeout,
  slowdown,
  latency,
  error,
};

/// What kept a search from going higher.
enum class Limit {
  memory_limit,
  out_of_memory,
  size_limit,
  timeout,
  slowdown,
  latency,
  dataset,
  high,  ///< No limit was found: the largest allowed size passed.
  time_budget,
  plateau,  ///< `tune` saw no reason to go higher.
};

std::string_view to_string(Outcome outcome);
std::string_view to_string(Limit limit);

/// Figures that a step knows better than batchfit does. Those left out are measured as usual.
struct Measurement {
  std::optional<double> seconds = {};
  std::optional<Bytes> peak_bytes = {};
  std::optional<double> items = {};

  /// Throws std::invalid_argument if a figure is negative or not finite.
  void validate() const;
};

}  // namespace batchfit
