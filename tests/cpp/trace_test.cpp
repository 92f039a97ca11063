#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "analysis/estimate.hpp"
#include "core/quantities.hpp"
#include "simulated.hpp"

namespace batchfit {
namespace {

using ::testing::HasSubstr;
using testing::Simulated;

// Weights, activations that are freed, and then the optimizer's temporaries.
AllocationLog training_step(BatchSize size) {
  return {size, {1000, 10 * size, 3 * (size - 1), 500}, {1, 2, 3, -2, -3, 4, -4}};
}

TEST(AllocationTrace, ThePeakIsFlatUntilTheActivationsPassTheOptimizer) {
  const AllocationTrace trace(training_step(2), training_step(4));
  EXPECT_EQ(trace.peak_bytes(2), 1500);
  EXPECT_EQ(trace.peak_bytes(38), 1500);
  EXPECT_EQ(trace.peak_bytes(4096), 1000 + 13 * 4096 - 3);
}

TEST(AllocationTrace, FollowsSquares) {
  const auto pairs = [](BatchSize n) { return AllocationLog{n, {4 * n * n, n * (n - 1)}, {1, 2}}; };
  EXPECT_EQ(AllocationTrace(pairs(2), pairs(4)).peak_bytes(1000), 4'999'000);
}

TEST(AllocationTrace, RefusesLogsOfDifferentSteps) {
  EXPECT_THROW(AllocationTrace(training_step(2), {4, {1000}, {1}}), TraceError);
  EXPECT_THROW(AllocationTrace(training_step(2), training_step(2)), TraceError);
}

TEST(Estimate, IsTheLargestAllowedSizeUnderTheLimit) {
  const AllocationTrace trace(training_step(2), training_step(4));
  EXPECT_EQ(estimate_batch_size(trace, 10'000, {}).batch_size, 615);
  EXPECT_EQ(estimate_batch_size(trace, 10'000, {.multiple_of = 64}).batch_size, 576);
  EXPECT_EQ(estimate_batch_size(trace, 10'000, {.high = 9}).limited_by, Limit::high);
  EXPECT_EQ(estimate_batch_size(trace, 1'600, {}).batch_size, std::nullopt);
}

struct Forecasted {
  Result result;
  std::string contradiction;
};

Forecasted search_with(const Forecast& forecast, Simulated workload, Bytes limit) {
  Search search(Goal::max, {.memory_limit = limit, .headroom = 0});
  for (bool offered = false; search.ask();) {
    if (!offered && search.wants_forecast(0)) {
      search.use_forecast(forecast, 0);
      offered = true;
    }
    if (const auto request = search.ask()) search.tell(workload.run(*request));
  }
  return {search.result(), search.forecast_contradiction()};
}

RC_GTEST_PROP(TraceModel, StaysUnderTheLimitWithOneLargeTrial, ()) {
  const auto in_mebibytes = [](int least, int most) {
    return static_cast<double>(*rc::gen::resize(100, rc::gen::inRange(least, most)) * mebibyte);
  };
  const double fixed = in_mebibytes(100, 3000);
  const double optimizer = in_mebibytes(0, 500);
  const double each = in_mebibytes(1, 40);
  const double stretch = *rc::gen::inRange(90, 180) / 100.0;
  const double limit = fixed + optimizer + in_mebibytes(2000, 20'000);
  const auto traced = [=](double size) { return std::max(optimizer, each * size); };
  const Simulated workload{
      .seconds = [](BatchSize size) { return 0.1 * static_cast<double>(size); },
      .peak = [=](BatchSize size) { return fixed + traced(stretch * static_cast<double>(size)); }};

  const auto [result, contradiction] = search_with(traced, workload, std::llround(limit));
  const double largest = std::floor((limit - fixed) / each / stretch);
  RC_ASSERT(contradiction.empty());
  RC_ASSERT(static_cast<double>(result.batch_size) >= 0.9 * largest);
  int large = 0;
  for (const Trial& trial : result.trials) {
    RC_ASSERT(trial.outcome == Outcome::ok);
    large += static_cast<int>(static_cast<double>(trial.batch_size) > 0.4 * largest);
  }
  RC_ASSERT(large == 1);
}

// Its pool rounds up to pages, and a kernel's workspace sets the peak of small sizes.
RC_GTEST_PROP(TraceModel, NeverOverfillsAPoolWhoseReadingsAreRounded, ()) {
  const auto between = [](Bytes least, Bytes most) {
    return *rc::gen::resize(100, rc::gen::inRange(least, most));
  };
  constexpr Bytes page = 2 * mebibyte;
  const auto paged = [](Bytes bytes) { return (bytes + page - 1) / page * page; };
  const Bytes weights = between(mebibyte, 200 * mebibyte);
  const Bytes workspace = between(0, 12 * mebibyte);
  const Bytes each = between(mebibyte / 8, 2 * mebibyte);
  const Bytes limit = paged(weights + between(80 * mebibyte, 800 * mebibyte));

  Search search(Goal::max, {.memory_limit = limit, .headroom = 0});
  const bool traced = *rc::gen::arbitrary<bool>();
  if (traced) search.await_forecast();
  for (int trials = 0; search.ask(); ++trials) {
    if (traced && trials == 3) {
      search.use_forecast([=](double size) { return static_cast<double>(each) * size; }, 0);
    }
    const auto request = search.ask();
    if (!request) break;
    const Bytes live = weights + std::max(workspace, each * request->batch_size);
    RC_LOG() << request->batch_size << " " << search.forecast_contradiction() << "\n";
    RC_ASSERT(live <= limit);
    TrialReport report = Simulated{.seconds = [](BatchSize) { return 1.0; }}.run(*request);
    report.device = MemoryReading{.peak_bytes = paged(live),
                                  .baseline_bytes = paged(weights),
                                  .granule_bytes = std::max<Bytes>(512, paged(live) - live)};
    search.tell(report);
  }
  RC_ASSERT(search.result().batch_size >= (limit - weights) / each * 88 / 100);
}

TEST(TraceModel, AForecastThatIsFarOffIsDroppedAndTheAnswerIsExact) {
  const Simulated workload{
      .peak = [](BatchSize size) { return static_cast<double>((500 + 10 * size) * mebibyte); }};
  for (const double share : {0.001, 0.3, 5.0}) {
    const auto forecast = [=](double size) { return share * 10 * mebibyte * size; };
    const auto [result, contradiction] = search_with(forecast, workload, 4500 * mebibyte);
    EXPECT_EQ(result.batch_size, 400) << share;
    EXPECT_THAT(contradiction, HasSubstr("the peak grew by")) << share;
  }
}

TEST(TraceModel, AnUnforeseenCrashIsBisected) {
  const Simulated workload{.outcome = testing::fails_above(77), .peak = [](BatchSize size) {
                             return static_cast<double>(10 * size * mebibyte);
                           }};
  const auto [result, contradiction] =
      search_with([](double size) { return 10 * mebibyte * size; }, workload, 4 * gibibyte);
  EXPECT_EQ(result.batch_size, 77);
  EXPECT_THAT(contradiction, HasSubstr("did not predict"));
}

}  // namespace
}  // namespace batchfit
