#pragma once

#include <cstddef>
#include <optional>

#include "search/context.hpp"
#include "search/rate_samples.hpp"
#include "search/throughput_model.hpp"
#include "search/time_model.hpp"

namespace batchfit {

/// Time and trials spent on choosing among the sizes that fit.
struct Effort {
  double seconds = 0;
  int trials = 0;
};

/// One decision of `tune`, from the log as it stands: which size up to `safe_size` is fastest,
/// which is the smallest within tolerance of it, and which trial could change that.
class ThroughputSearch {
 public:
  /// Nothing if no size up to `safe_size` has a measurable rate.
  static std::optional<ThroughputSearch> assess(const SearchContext& context, BatchSize safe_size);

  [[nodiscard]] BatchSize fastest() const { return model_.size(fastest_); }
  [[nodiscard]] BatchSize answer() const { return model_.size(answer_index()); }
  /// The trial that is most worth its time, unless none is or `effort` is enough.
  [[nodiscard]] std::optional<TrialRequest> next(const Effort& effort) const;
  /// A trial that the options' schedule still asks for, whatever it is worth.
  [[nodiscard]] std::optional<TrialRequest> next_scheduled() const;

 private:
  ThroughputSearch(const SearchContext& context, RateSamples samples, std::vector<BatchSize> sizes);

  [[nodiscard]] std::optional<TrialRequest> recheck_dip() const;
  [[nodiscard]] std::optional<TrialRequest> seek_faster(double most_cost) const;
  [[nodiscard]] std::optional<TrialRequest> seek_smaller() const;
  [[nodiscard]] std::optional<TrialRequest> complete_interval() const;

  [[nodiscard]] std::size_t answer_index() const;
  [[nodiscard]] bool is_measured(std::size_t index) const;
  /// How many standard deviations a size is inside the tolerance; negative when outside.
  [[nodiscard]] double tolerance_score(std::size_t index) const;
  [[nodiscard]] TrialRequest request(std::size_t index, int steps) const;
  /// In steps of the largest safe size.
  [[nodiscard]] double cost(const TrialRequest& request) const;

  const SearchContext& context_;
  RateSamples samples_;
  ThroughputModel model_;
  TimeModel time_;
  std::size_t fastest_ = 0;
  double unit_seconds_ = 0;
};

}  // namespace batchfit
