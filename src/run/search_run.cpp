#include "run/search_run.hpp"

#include <algorithm>
#include <ctime>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "batchfit/run.hpp"
#include "platform/system.hpp"
#include "run/recall.hpp"
#include "store/cache.hpp"

namespace batchfit {
namespace {

constexpr double moment = 1e-3;

}  // namespace

SearchRun::SearchRun(Goal goal, Options options, Workload& workload)
    : goal_(goal),
      options_(std::move(options)),
      workload_(workload),
      forecaster_(workload.tracer(), options_) {}

Result SearchRun::run(const TrialObserver& observer) {
  const double started = now_seconds();
  warm_up_ = workload_.prepare();
  // Loading a model counts against the time budget. The moment that a callable takes does not,
  // so that a replay comes out the same every time.
  if (const double seconds = now_seconds() - started; seconds > moment) seconds_before_ = seconds;
  if (options_.cache_key.empty()) return search(observer);

  const Cache cache;
  CacheEntry entry{.key = options_.cache_key,
                   .setting = describe_setting(goal_, options_),
                   .created = std::time(nullptr),
                   .limit_bytes = workload_.present_limit()};
  const auto known = cache.find(entry.key, entry.setting);
  if (known && still_applies(known->result, known->limit_bytes, entry.limit_bytes)) {
    if (auto result = confirm(known->result, observer)) return std::move(*result);
  }

  Result result = search(observer);
  entry.result = result;
  entry.result.trials.clear();
  try {
    cache.store(entry);
  } catch (const std::system_error& error) {
    result.warnings.push_back(fmt::format(
        "The answer could not be cached in {}: {}. Set BATCHFIT_CACHE_DIR to a writable folder.",
        cache.folder().string(), error.code().message()));
  }
  return result;
}

Result SearchRun::search(const TrialObserver& observer) {
  Search& search = search_.emplace(goal_, remaining_options(), warm_up_);
  do {
    forecaster_.offer(search);
  } while (run_trial(search, observer));
  return completed(search.result());
}

std::optional<Result> SearchRun::confirm(const Result& remembered, const TrialObserver& observer) {
  const auto options = confirming_options(remaining_options(), remembered.batch_size);
  if (!options) return std::nullopt;
  Search check(Goal::max, *options, warm_up_);
  while (run_trial(check, observer)) {
  }
  const Result seen = check.snapshot();
  if (seen.batch_size > 0) {
    Result result = recalled(remembered, seen);
    result.elapsed_seconds += seconds_before_;
    return result;
  }
  // A doubtful error needs smaller sizes to settle it. A plain one ends the search here.
  if (!seen.trials.empty() && seen.trials.back().outcome == Outcome::error) return check.result();
  refuted_ = seen.trials;
  seconds_before_ += seen.elapsed_seconds;
  return std::nullopt;
}

bool SearchRun::run_trial(Search& search, const TrialObserver& observer) {
  const auto request = search.ask();
  if (!request) return false;
  if (observer.on_begin) observer.on_begin(*request);
  const Trial trial = search.tell(workload_.run(*request));
  if (observer.on_end) observer.on_end(trial);
  return true;
}

Options SearchRun::remaining_options() const {
  Options options = options_;
  if (auto& budget = options.time_budget) budget = std::max(*budget - seconds_before_, moment);
  return options;
}

Result SearchRun::snapshot() const {
  return completed(search_ ? search_->snapshot() : Result{.goal = goal_});
}

Result SearchRun::completed(Result result) const {
  result.elapsed_seconds += seconds_before_;
  result.trials.insert(result.trials.begin(), refuted_.begin(), refuted_.end());
  if (search_) forecaster_.annotate(*search_, result);
  workload_.annotate(result);
  return result;
}

Result search_callable(Goal goal, Callable callable, const Options& options,
                       const TrialObserver& observer) {
  options.validate();
  CallableWorkload workload(std::move(callable), options);
  return SearchRun(goal, options, workload).run(observer);
}

Result detail::search_step(Goal goal, const std::function<Measurement(BatchSize)>& step,
                           const Options& options) {
  return search_callable(goal, {.step = step}, options);
}

}  // namespace batchfit
