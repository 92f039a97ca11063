#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "batchfit/batchfit.hpp"
#include "search/length_buckets.hpp"
#include "search/rank_reports.hpp"
#include "search/trial_log.hpp"
#include "simulated.hpp"
#include "store/trial_json.hpp"

namespace batchfit {
namespace {

using ::testing::ElementsAre;

BatchSize size_up_to(BatchSize most) { return *rc::gen::inRange<BatchSize>(1, most + 1); }

RC_GTEST_PROP(Plan, IsTheLargestPieceOfTheNearestBatch, ()) {
  const BatchSize global = size_up_to(5000);
  const BatchSize most = size_up_to(300);
  const BatchSize ranks = size_up_to(16);
  const Plan made = plan(global, most, ranks);
  const BatchSize share = made.micro_batch_size * made.accumulation_steps;
  RC_ASSERT(made.micro_batch_size <= most);
  RC_ASSERT(share * ranks == made.global_batch_size);
  RC_ASSERT(made.exact() == (global % ranks == 0));
  RC_ASSERT(global < ranks || 2 * std::abs(made.global_batch_size - global) <= ranks);
  for (BatchSize size = made.micro_batch_size + 1; size <= most; ++size) {
    RC_ASSERT(share % size != 0);
  }
}

RC_GTEST_PROP(MicroBatchSizer, FinishesEveryBatchAndWastesFew, ()) {
  const BatchSize batch = size_up_to(500);
  const BatchSize fits = size_up_to(500);
  MicroBatchSizer sizer;
  int failures = 0;
  for (int done = 0; done < 2000;) {
    const std::vector<BatchSize> pieces = sizer.split(batch);
    RC_ASSERT(std::reduce(pieces.begin(), pieces.end()) == batch);
    RC_ASSERT(pieces.front() - pieces.back() <= 1);
    if (pieces.front() > fits) {
      RC_ASSERT(sizer.note_failure(pieces.front()));
      RC_ASSERT(++failures <= 18);
    } else {
      sizer.note_success(pieces.front());
      ++done;
    }
  }
  RC_ASSERT(3 * sizer.size() >= std::min(batch, fits));
}

RC_GTEST_PROP(LengthBuckets, AreFewAndEndAtRealLengths, ()) {
  const auto lengths =
      *rc::gen::nonEmpty(rc::gen::container<std::vector<Length>>(rc::gen::inRange(1, 100'000)));
  const std::vector<Length> ends = choose_buckets(lengths);
  RC_ASSERT(ends.size() <= 8U);
  RC_ASSERT(ends.back() == std::ranges::max(lengths));
  RC_ASSERT(std::ranges::adjacent_find(ends, std::greater_equal()) == ends.end());
  for (const Length end : ends) RC_ASSERT(std::ranges::count(lengths, end) > 0);
}

TEST(LengthBuckets, TheExpectedSizeAlwaysFits) {
  const auto largest = [](Length length) { return 10'000'000 / (500 + length * (20 + length)); };
  std::map<Length, BatchSize> found;
  std::vector<Length> order;
  while (const auto next = next_bucket({64, 8, 16, 32, 128}, found)) {
    EXPECT_LE(next->expected_size.value_or(0), largest(next->length));
    found[next->length] = largest(next->length);
    order.push_back(next->length);
  }
  EXPECT_THAT(order, ElementsAre(128, 8, 32, 64, 16));
}

RC_GTEST_PROP(ExpectedSize, NeverChangesTheAnswer, ()) {
  const BatchSize fits = size_up_to(3000);
  testing::Simulated workload;
  workload.outcome = [=](BatchSize size) {
    return size <= fits ? Outcome::ok : Outcome::out_of_memory;
  };
  const Options options{.expected_size = size_up_to(100'000)};
  RC_ASSERT(workload.search(Goal::max, options).max_batch_size == fits);
}

RankReport passed(std::vector<StepTime> warmup, std::vector<StepTime> steps, MemoryReading memory) {
  return {{.warmup = std::move(warmup), .steps = std::move(steps), .device = memory}};
}

TEST(Ranks, TheSlowestStepsAndTheLeastRoomStand) {
  const RankReport roomy = passed({{9, 8}}, {{7, 8}, {1, 8}, {4, 8}},
                                  {.peak_bytes = 70, .baseline_bytes = 10, .limit_bytes = 100});
  const RankReport tight = passed({{9, 8}, {9, 8}}, {{2, 8}, {3, 8}},
                                  {.peak_bytes = 65, .baseline_bytes = 50, .limit_bytes = 80});
  const TrialReport merged = merge_reports({roomy, rank_report_from(rank_report_json(tight))});
  EXPECT_THAT(seconds_of(merged.steps), ElementsAre(2, 4));
  EXPECT_EQ(merged.warmup.size(), 2U);
  const MemoryReading memory = merged.device.value_or(MemoryReading{});
  EXPECT_EQ(memory.limit_bytes, 80);
  EXPECT_EQ(memory.peak_bytes - memory.baseline_bytes, 60);
}

TEST(Ranks, TooLargeOnOneOutweighsTheRest) {
  const auto failed = [](Outcome outcome, bool doubtful) {
    return RankReport{{.outcome = outcome, .doubtful = doubtful, .message = "no"}, Wish::stop};
  };
  const TrialReport merged =
      merge_reports({passed({}, {}, {}), failed(Outcome::too_small, false),
                     failed(Outcome::out_of_memory, true), failed(Outcome::size_limit, false)});
  EXPECT_EQ(merged.outcome, Outcome::size_limit);
  EXPECT_EQ(merged.message, "rank 3: no");
  EXPECT_TRUE(ranks_go_on({Wish::enough, Wish::more}));
  EXPECT_FALSE(ranks_go_on({Wish::stop, Wish::more}));
}

}  // namespace
}  // namespace batchfit
