#pragma once

#include <optional>
#include <vector>

#include "run/forecaster.hpp"
#include "run/run.hpp"

namespace batchfit {

/// `find_max` or `tune`, through the cache if there is a `cache_key`.
class SearchRun final : public Run {
 public:
  SearchRun(Goal goal, const Options& options, Workload& workload, Recording recording);

 private:
  [[nodiscard]] Result so_far() const override;
  Result find_answer() override;
  Result search();
  Result check_effect(Result result, Response response);
  Result tune_up_to(BatchSize size, const Result& first);
  /// Runs a remembered answer again. Nothing if it no longer passes.
  std::optional<Result> confirm(const Result& remembered);
  /// False if `search` has ended.
  bool advance(Search& search);
  /// With what is left of the time budget.
  [[nodiscard]] Options remaining_options() const;
  [[nodiscard]] Result completed(Result result) const;

  Goal goal_;
  Forecaster forecaster_;
  WarmUp warm_up_ = WarmUp::once_per_size;
  std::optional<Search> search_;
  /// The trials before those of `search_`: of a cached answer that failed, or of a first search.
  std::vector<Trial> earlier_;
  double seconds_before_ = 0;
};

}  // namespace batchfit
