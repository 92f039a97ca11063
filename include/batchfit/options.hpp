#pragma once

#include <optional>
#include <string>
#include <vector>

#include "batchfit/memory_limit.hpp"
#include "batchfit/types.hpp"

namespace batchfit {

/// Each option has the same name and meaning in Python and on the command line.
struct Options {
  static constexpr BatchSize default_high = 65536;

  BatchSize low = 1;
  BatchSize high = default_high;
  BatchSize multiple_of = 1;
  /// If not empty, the only sizes to try.
  std::vector<BatchSize> batch_sizes = {};
  /// A size whose peak is above this does not fit. The default is "90%".
  MemoryLimit memory_limit = {};
  /// Share taken off the largest size that fits. Unset: 0.1 after a crash, timeout or slowdown.
  std::optional<double> headroom = {};
  /// `tune` returns the smallest size within this share of the best throughput.
  double tolerance = 0.01;
  /// Seconds allowed for a step at `latency_percentile`.
  std::optional<double> max_latency = {};
  double latency_percentile = 95;
  /// Seconds after which a step, or one run of a command, has failed.
  std::optional<double> timeout = {};
  /// Seconds for the whole search, after which the best verified size is returned.
  std::optional<double> time_budget = {};
  /// No batch is larger than this.
  std::optional<BatchSize> dataset_size = {};
  /// Regular expressions for further error messages that mean "out of memory".
  std::vector<std::string> oom_pattern = {};

  /// Throws OptionError for the first option that makes no sense.
  void validate() const;
};

}  // namespace batchfit
