#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "search/trial_log.hpp"

namespace batchfit {

/// The throughput samples of the passing sizes, on a log scale and cleared of outliers and drift.
class RateSamples {
 public:
  struct Sample {
    double log_rate;
    /// Seconds into the search.
    double when;
  };

  explicit RateSamples(const TrialLog& log, Objective objective = Objective::throughput);

  /// Only sizes that have a sample.
  [[nodiscard]] const std::map<BatchSize, std::vector<Sample>>& by_size() const { return by_size_; }
  [[nodiscard]] bool has(BatchSize size) const { return by_size_.contains(size); }
  [[nodiscard]] double mean(BatchSize size) const;
  /// The variance of one sample at `size`, which need not have any yet.
  [[nodiscard]] double variance(BatchSize size) const;
  [[nodiscard]] double variance_of_mean(BatchSize size) const;
  /// How many samples repeat an earlier one at the same size.
  [[nodiscard]] double repeats() const { return pooled_.degrees; }
  /// The 95% interval of the rate. Nothing unless some size was sampled twice.
  [[nodiscard]] std::optional<std::pair<double, double>> interval(BatchSize size) const;

 private:
  struct Spread {
    double squares = 0;
    double degrees = 0;

    void operator+=(const Spread& other) {
      squares += other.squares;
      degrees += other.degrees;
    }
  };

  void drop_outliers();
  void remove_drift();
  [[nodiscard]] Spread spread(BatchSize size) const;
  /// A size's own spread, steadied by that of all sizes.
  [[nodiscard]] Spread blended(BatchSize size, double pooled_variance, double weight) const;

  std::map<BatchSize, std::vector<Sample>> by_size_;
  Spread pooled_;
};

}  // namespace batchfit
