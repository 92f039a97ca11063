#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "batchfit/options.hpp"
#include "batchfit/search.hpp"
#include "run/forecaster.hpp"
#include "workload/callable_workload.hpp"
#include "workload/workload.hpp"

namespace batchfit {

struct TrialObserver {
  std::function<void(const TrialRequest&)> on_begin = {};
  std::function<void(const Trial&)> on_end = {};
};

/// The loop that joins a search to a workload, and to the cache if there is a `cache_key`.
class SearchRun {
 public:
  SearchRun(Goal goal, Options options, Workload& workload);

  Result run(const TrialObserver& observer = {});
  /// What was learned, also after `run` has thrown.
  [[nodiscard]] Result snapshot() const;

 private:
  Result search(const TrialObserver& observer);
  /// Runs a remembered answer again. Nothing if it no longer passes.
  std::optional<Result> confirm(const Result& remembered, const TrialObserver& observer);
  /// False if `search` has ended.
  bool run_trial(Search& search, const TrialObserver& observer);
  /// With what is left of the time budget.
  [[nodiscard]] Options remaining_options() const;
  [[nodiscard]] Result completed(Result result) const;

  Goal goal_;
  Options options_;
  Workload& workload_;
  Forecaster forecaster_;
  WarmUp warm_up_ = WarmUp::once_per_size;
  std::optional<Search> search_;
  /// The trials in which a cached answer failed.
  std::vector<Trial> refuted_;
  double seconds_before_ = 0;
};

Result search_callable(Goal goal, Callable callable, const Options& options,
                       const TrialObserver& observer = {});

}  // namespace batchfit
