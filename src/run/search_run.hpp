#pragma once

#include <functional>
#include <optional>

#include "batchfit/options.hpp"
#include "batchfit/search.hpp"
#include "workload/callable_workload.hpp"
#include "workload/workload.hpp"

namespace batchfit {

struct TrialObserver {
  std::function<void(const TrialRequest&)> on_begin = {};
  std::function<void(const Trial&)> on_end = {};
};

/// The loop that joins a search to a workload.
class SearchRun {
 public:
  SearchRun(Goal goal, Options options, Workload& workload);

  Result run(const TrialObserver& observer = {});
  /// What was learned, also after `run` has thrown.
  [[nodiscard]] Result snapshot() const;

 private:
  [[nodiscard]] Result completed(Result result) const;

  Goal goal_;
  Options options_;
  Workload& workload_;
  std::optional<Search> search_;
  double preparation_seconds_ = 0;
};

Result search_callable(Goal goal, Callable callable, const Options& options);

}  // namespace batchfit
