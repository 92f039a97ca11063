#include "run/search_run.hpp"

#include <algorithm>
#include <ctime>
#include <system_error>
#include <utility>

#include "core/formatted.hpp"
#include "platform/system.hpp"
#include "run/recall.hpp"
#include "store/cache.hpp"

namespace batchfit {
namespace {

constexpr double moment = 1e-3;

}  // namespace

SearchRun::SearchRun(Goal goal, const Options& options, Workload& workload, Recording recording)
    : Run(options, workload, std::move(recording)),
      goal_(goal),
      forecaster_(workload.tracer(), options) {}

Result SearchRun::find_answer() {
  const double started = now_seconds();
  warm_up_ = workload().prepare();
  // Loading a model counts against the time budget. The moment that a callable takes does not,
  // so that a replay comes out the same every time.
  if (const double seconds = now_seconds() - started; seconds > moment) seconds_before_ = seconds;
  if (options().cache_key.empty()) return search();

  const Cache cache;
  CacheEntry entry{
      .key = options().cache_key,
      .setting = describe_setting(goal_, options()) + workload().monitor().gpu_models(),
      .created = std::time(nullptr),
      .limit_bytes = workload().present_limit()};
  const auto known = cache.find(entry.key, entry.setting);
  if (known && still_applies(known->result, known->limit_bytes, entry.limit_bytes)) {
    if (auto result = confirm(known->result)) return std::move(*result);
  }

  Result result = search();
  entry.result = result;
  entry.result.trials.clear();
  entry.result.telemetry.clear();
  try {
    cache.store(entry);
  } catch (const std::system_error& error) {
    result.warnings.push_back(formatted(
        "The answer could not be cached in {}: {}. Set BATCHFIT_CACHE_DIR to a writable folder.",
        cache.folder().string(), error.code().message()));
  }
  return result;
}

Result SearchRun::search() {
  Search& search = search_.emplace(goal_, remaining_options(), warm_up_);
  do {
    forecaster_.offer(search);
  } while (advance(search));
  return completed(search.result());
}

std::optional<Result> SearchRun::confirm(const Result& remembered) {
  const auto options = confirming_options(remaining_options(), remembered.batch_size);
  if (!options) return std::nullopt;
  Search check(Goal::max, *options, warm_up_);
  while (advance(check)) {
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

bool SearchRun::advance(Search& search) {
  const auto request = search.ask();
  if (request) {
    run_trial(*request, [&](TrialReport report) { return search.tell(std::move(report)); });
  }
  return request.has_value();
}

Options SearchRun::remaining_options() const {
  Options options = this->options();
  if (auto& budget = options.time_budget) budget = std::max(*budget - seconds_before_, moment);
  return options;
}

Result SearchRun::so_far() const {
  return completed(search_ ? search_->snapshot() : Result{.goal = goal_});
}

Result SearchRun::completed(Result result) const {
  result.elapsed_seconds += seconds_before_;
  result.trials.insert(result.trials.begin(), refuted_.begin(), refuted_.end());
  if (search_) forecaster_.annotate(*search_, result);
  workload().annotate(result);
  return result;
}

}  // namespace batchfit
