#include "search/throughput_search.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "core/statistics.hpp"

namespace batchfit {
namespace {

// The price of time: one step at the largest size must be expected to gain this much throughput.
constexpr double gain_worth_a_step = 0.0001;
// In steps of the largest size. The choice gets what the climb leaves of a usual search.
constexpr double usual_search = 19;
constexpr double least_effort = 4;
constexpr double most_effort = 10;
constexpr int most_trials = 80;
// Nobody minds a few seconds, so on a real clock a step is never priced below this.
constexpr double least_unit_seconds = 0.25;

// A measured size stays within tolerance until the evidence against it is this strong (95%).
constexpr double rejected_score = -1.64;

}  // namespace

std::optional<ThroughputSearch> ThroughputSearch::assess(const SearchContext& context,
                                                         BatchSize safe_size) {
  RateSamples samples(context.log, context.options.objective);
  std::set<BatchSize> sizes;
  for (const auto& [size, taken] : samples.by_size()) {
    if (size <= safe_size && size >= context.grid.least_preferred(safe_size)) sizes.insert(size);
  }
  if (sizes.empty()) return std::nullopt;
  for (const BatchSize size : context.grid.friendly(*sizes.begin(), *sizes.rbegin())) {
    if (context.log.latest(size) == nullptr) sizes.insert(size);
  }
  return ThroughputSearch(context, std::move(samples), {sizes.begin(), sizes.end()});
}

ThroughputSearch::ThroughputSearch(const SearchContext& context, RateSamples samples,
                                   std::vector<BatchSize> sizes)
    : context_(context),
      samples_(std::move(samples)),
      model_(std::move(sizes), samples_),
      time_(context.log) {
  for (std::size_t index = 0; index < model_.count(); ++index) {
    if (!is_measured(index)) continue;
    if (model_.mean(index) > model_.mean(fastest_) + 1e-9) fastest_ = index;
    unit_seconds_ = std::max(unit_seconds_, time_.step_seconds(model_.size(index)));
  }
  if (context.log.records().back().report.wall_seconds) {
    unit_seconds_ = std::max(unit_seconds_, least_unit_seconds);
  }
}

std::size_t ThroughputSearch::answer_index() const {
  if (context_.options.tolerance == 0) return fastest_;
  std::size_t index = 0;
  while (index < fastest_ && !(is_measured(index) && tolerance_score(index) > rejected_score)) {
    ++index;
  }
  return index;
}

std::optional<TrialRequest> ThroughputSearch::next(const Effort& effort) const {
  const double climb = (context_.log.elapsed() - effort.seconds) / unit_seconds_;
  const double allowance = std::clamp(usual_search - climb, least_effort, most_effort);
  const double spent = effort.seconds / unit_seconds_;
  const auto affordable = [&](const std::optional<TrialRequest>& request) {
    return request && effort.trials < most_trials && spent + cost(*request) <= allowance;
  };
  // Part of the allowance is kept for seeking a smaller size, if one is wanted.
  const double for_faster = (context_.options.tolerance == 0 ? 1 : 0.7) * allowance - spent;
  if (auto request = recheck_dip(); affordable(request)) return request;
  if (auto request = seek_faster(for_faster); affordable(request)) return request;
  if (auto request = seek_smaller(); affordable(request)) return request;
  return effort.trials < 2 * most_trials ? complete_interval() : std::nullopt;
}

// One disturbed step must not rule a size out, so a dip that rests on one sample is timed again.
std::optional<TrialRequest> ThroughputSearch::recheck_dip() const {
  constexpr double disturbance = 0.7;
  constexpr double clear_dip = 0.1;
  std::vector<std::size_t> measured;
  for (std::size_t index = 0; index < model_.count(); ++index) {
    if (is_measured(index)) measured.push_back(index);
  }
  const double best = model_.mean(fastest_);
  for (std::size_t at = 0; at < measured.size(); ++at) {
    const std::size_t index = measured[at];
    if (index == fastest_ || context_.log.steps(model_.size(index)).size() > 1) continue;
    // Undisturbed, it would lie between its neighbours; past either end the curve may go on rising.
    const double beyond = best + clear_dip;
    const double before = at > 0 ? model_.mean(measured[at - 1]) : beyond;
    const double after = at + 1 < measured.size() ? model_.mean(measured[at + 1]) : beyond;
    const double rate = model_.mean(index);
    const bool beside_best = std::max(before, after) > best - clear_dip;
    const double expected = (before + after) / 2;
    if (beside_best && rate < expected - clear_dip && rate + disturbance > best) {
      return request(index, 1);
    }
  }
  return std::nullopt;
}

// The knowledge gradient: how much the best choice is expected to improve, for the time spent.
// It favours whichever contender is least certain, which interleaves them.
std::optional<TrialRequest> ThroughputSearch::seek_faster(double most_cost) const {
  std::optional<TrialRequest> chosen;
  double chosen_value = gain_worth_a_step;
  for (std::size_t probed = 0; probed < model_.count(); ++probed) {
    if (cost(request(probed, 1)) > most_cost) continue;
    // A single step seldom overturns a lead, so longer runs of them are valued too.
    for (const int steps : {1, 2, 4, 8}) {
      const double noise = samples_.variance(model_.size(probed)) / steps;
      double gain = 0;
      for (std::size_t rival = 0; rival < model_.count(); ++rival) {
        if (rival != probed && !is_measured(rival)) continue;
        const double shift = model_.gap_shift(rival, fastest_, probed, noise);
        const double lead = model_.mean(fastest_) - model_.mean(rival);
        if (shift > 0) gain = std::max(gain, shift * expected_excess(lead / shift));
      }
      // However cheap a trial is, it uses up one of the trials allowed.
      constexpr double cheapest = 0.05;
      const double value = gain / std::max(cost(request(probed, steps)), cheapest);
      if (value > chosen_value) {
        chosen_value = value;
        chosen = request(probed, std::min(steps, is_measured(probed) ? 1 : 2));
      }
    }
  }
  return chosen;
}

// Settles the smallest size that may be within tolerance, by timing it or the fastest.
std::optional<TrialRequest> ThroughputSearch::seek_smaller() const {
  if (context_.options.tolerance == 0) return std::nullopt;
  constexpr double accepted_score = 1;
  constexpr double promising_score = -0.7;
  constexpr double hopeless_score = -2.3;
  for (std::size_t index = 0; index < fastest_; ++index) {
    const double score = tolerance_score(index);
    if (!is_measured(index)) {
      if (score > promising_score) return request(index, 1);
    } else if (score > accepted_score) {
      break;
    } else if (score > hopeless_score) {
      const auto value = [&](std::size_t probed) {
        const double noise = samples_.variance(model_.size(probed));
        return std::pow(model_.gap_shift(index, fastest_, probed, noise), 2) /
               cost(request(probed, 1));
      };
      return request(value(index) >= value(fastest_) ? index : fastest_, 1);
    }
  }
  // A sharp knee is unlikely at any one size, but the size just below the answer is cheap to try.
  constexpr double possible_score = -3;
  const std::size_t chosen = answer_index();
  if (chosen > 0 && !is_measured(chosen - 1) && tolerance_score(chosen - 1) > possible_score) {
    return request(chosen - 1, 1);
  }
  return std::nullopt;
}

// An interval needs a repeat at the answer, and is too wide to be of use on one repeat in all.
std::optional<TrialRequest> ThroughputSearch::complete_interval() const {
  constexpr double useful_repeats = 2;
  constexpr std::size_t enough_steps = 4;
  const BatchSize size = answer();
  const bool repeated = samples_.by_size().at(size).size() > 1;
  if (repeated && samples_.repeats() >= useful_repeats) return std::nullopt;
  if (context_.log.at(size).size() >= enough_steps) return std::nullopt;
  return context_.timing(size);
}

std::optional<TrialRequest> ThroughputSearch::next_scheduled() const {
  const Schedule& schedule = context_.options.schedule;
  std::vector<std::size_t> timed;
  std::vector<std::size_t> untried;
  for (std::size_t index = 0; index < model_.count(); ++index) {
    if (is_measured(index)) {
      timed.push_back(index);
    } else if (context_.log.latest(model_.size(index)) == nullptr) {
      untried.push_back(index);
    }
  }
  const auto distance = [&](std::size_t index) {
    return static_cast<std::int64_t>(std::max(index, fastest_) - std::min(index, fastest_));
  };
  if (!untried.empty()) {
    const std::size_t nearest = std::ranges::min(untried, {}, distance);
    if (distance(nearest) <= schedule.neighbours || std::ssize(timed) < schedule.timed_sizes) {
      return request(nearest, 1);
    }
  }

  std::ranges::sort(timed, std::greater(), [&](auto index) { return model_.mean(index); });
  timed.resize(std::min(timed.size(), static_cast<std::size_t>(schedule.finalists)));
  const auto rounds_run = [&](std::size_t index) {
    return std::ranges::count_if(context_.log.at(model_.size(index)), [&](const Record* trial) {
      return trial->timing_only && std::ssize(trial->report.steps) >= schedule.final_steps;
    });
  };
  const std::size_t behind = std::ranges::min(timed, {}, rounds_run);
  if (rounds_run(behind) >= schedule.rounds) return std::nullopt;
  return request(behind, static_cast<int>(schedule.final_steps));
}

bool ThroughputSearch::is_measured(std::size_t index) const {
  return samples_.has(model_.size(index));
}

double ThroughputSearch::tolerance_score(std::size_t index) const {
  const double margin =
      model_.mean(index) - model_.mean(fastest_) - std::log1p(-context_.options.tolerance);
  // Heavy noise must not excuse a size that is probably much slower, so doubt counts only so far.
  constexpr double most_doubt = 0.015;
  const double doubt = std::max(model_.gap_deviation(index, fastest_), 1e-9);
  return margin / (margin < 0 && is_measured(index) ? std::min(doubt, most_doubt) : doubt);
}

TrialRequest ThroughputSearch::request(std::size_t index, int steps) const {
  // Where each trial pays for a warm-up, a single timed step would be half wasted.
  const int fewest = context_.warm_up == WarmUp::every_trial ? 2 : 1;
  return context_.timing(model_.size(index), std::max(steps, fewest));
}

double ThroughputSearch::cost(const TrialRequest& request) const {
  return time_.trial_seconds(request) / unit_seconds_;
}

}  // namespace batchfit
