#include "run/search_run.hpp"

#include <algorithm>
#include <utility>

#include "batchfit/run.hpp"
#include "platform/system.hpp"

namespace batchfit {

SearchRun::SearchRun(Goal goal, Options options, Workload& workload)
    : goal_(goal), options_(std::move(options)), workload_(workload) {}

Result SearchRun::run(const TrialObserver& observer) {
  const double started = now_seconds();
  const WarmUp warm_up = workload_.prepare();
  // Loading a model counts against the time budget. The moment that a callable takes does not,
  // so that a replay comes out the same every time.
  constexpr double moment = 1e-3;
  if (const double seconds = now_seconds() - started; seconds > moment) {
    preparation_seconds_ = seconds;
    if (auto& budget = options_.time_budget) budget = std::max(*budget - seconds, moment);
  }

  Search& search = search_.emplace(goal_, options_, warm_up);
  while (const auto request = search.ask()) {
    if (observer.on_begin) observer.on_begin(*request);
    const Trial trial = search.tell(workload_.run(*request));
    if (observer.on_end) observer.on_end(trial);
  }
  return completed(search.result());
}

Result SearchRun::snapshot() const {
  return completed(search_ ? search_->snapshot() : Result{.goal = goal_});
}

Result SearchRun::completed(Result result) const {
  result.elapsed_seconds += preparation_seconds_;
  workload_.annotate(result);
  return result;
}

Result search_callable(Goal goal, Callable callable, const Options& options) {
  options.validate();
  CallableWorkload workload(std::move(callable), options);
  return SearchRun(goal, options, workload).run();
}

Result detail::search_step(Goal goal, const std::function<Measurement(BatchSize)>& step,
                           const Options& options) {
  return search_callable(goal, {.step = step}, options);
}

}  // namespace batchfit
