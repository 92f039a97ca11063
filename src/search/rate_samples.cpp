#include "search/rate_samples.hpp"

#include <algorithm>
#include <cmath>

#include "core/statistics.hpp"

namespace batchfit {
namespace {

// Assumed until repeats show the real noise. GPU steps commonly vary by about this much.
constexpr double usual_noise = 0.02;
constexpr double usual_noise_weight = 2;
constexpr double least_noise = 1e-4;
// How many repeats at one size it takes to weigh as much as all the other sizes.
constexpr double pooled_weight = 6;

// On a real clock the steps of one trial share the machine's state, so they are one sample.
void append_samples(const Record& record, double worth, std::vector<RateSamples::Sample>& samples) {
  const auto append = [&](std::optional<double> rate) {
    if (rate && std::isnormal(*rate * worth)) {
      samples.push_back({std::log(*rate * worth), record.started + record.duration / 2});
    }
  };
  if (record.report.wall_seconds) {
    append(record.rate());
  } else {
    for (const StepTime& step : record.report.steps) append(median_rate({step}));
  }
}

}  // namespace

RateSamples::RateSamples(const TrialLog& log, Objective objective) {
  for (const Record& record : log.records()) {
    if (record.passed() && log.is_passing(record.size)) {
      append_samples(record, record.worth(objective), by_size_[record.size]);
    }
  }
  std::erase_if(by_size_, [](const auto& entry) { return entry.second.empty(); });
  drop_outliers();
  remove_drift();
  for (const auto& [size, samples] : by_size_) pooled_ += spread(size);
}

void RateSamples::drop_outliers() {
  // The median difference between two samples is 0.95 standard deviations.
  std::vector<double> differences(2, usual_noise);
  for (const auto& [size, samples] : by_size_) {
    for (std::size_t index = 1; index < samples.size(); ++index) {
      differences.push_back(std::abs(samples[index].log_rate - samples[index - 1].log_rate));
    }
  }
  const double reach = 5 * std::max(median(differences), usual_noise);
  for (auto& [size, samples] : by_size_) {
    std::vector<double> rates;
    for (const Sample& sample : samples) rates.push_back(sample.log_rate);
    // Disturbances only slow a step, so of two samples that disagree the faster is kept.
    const double centre = percentile(rates, 51);
    std::erase_if(samples,
                  [&](const Sample& sample) { return std::abs(sample.log_rate - centre) > reach; });
  }
}

// A machine that warms up makes whatever is timed later look slower. If repeats of the same sizes
// show such a trend beyond doubt, every sample is moved to the level of the search's end.
void RateSamples::remove_drift() {
  double time_squares = 0;
  double products = 0;
  double end = 0;
  Spread total;
  for (const auto& [size, samples] : by_size_) {
    double centre = 0;
    for (const Sample& sample : samples) {
      centre += sample.when / static_cast<double>(samples.size());
    }
    for (const Sample& sample : samples) {
      time_squares += std::pow(sample.when - centre, 2);
      products += (sample.when - centre) * (sample.log_rate - samples.front().log_rate);
    }
    total += spread(size);
    end = std::max(end, samples.back().when);
  }
  constexpr double fewest_repeats = 3;
  if (total.degrees < fewest_repeats || time_squares <= 0) return;
  const double slope = products / time_squares;
  const double explained = slope * products;
  const double left = (total.squares - explained) / (total.degrees - 1);
  // Looked at after every trial, so the bar is well above that of a single test.
  if (explained <= 2 * std::pow(student_t_95(total.degrees - 1), 2) * left) return;
  for (auto& [size, samples] : by_size_) {
    for (Sample& sample : samples) sample.log_rate += slope * (end - sample.when);
  }
}

double RateSamples::mean(BatchSize size) const {
  const auto& samples = by_size_.at(size);
  double sum = 0;
  for (const Sample& sample : samples) sum += sample.log_rate;
  return sum / static_cast<double>(samples.size());
}

RateSamples::Spread RateSamples::spread(BatchSize size) const {
  if (!has(size)) return {};
  const double centre = mean(size);
  Spread spread{.degrees = -1};
  for (const Sample& sample : by_size_.at(size)) {
    spread.squares += std::pow(sample.log_rate - centre, 2);
    spread.degrees += 1;
  }
  return spread;
}

RateSamples::Spread RateSamples::blended(BatchSize size, double pooled_variance,
                                         double weight) const {
  const Spread own = spread(size);
  return {own.squares + weight * pooled_variance, own.degrees + weight};
}

double RateSamples::variance(BatchSize size) const {
  constexpr double least = least_noise * least_noise;
  // Repeats that agree to the last digit come from a recording, not from luck.
  if (pooled_.degrees >= 2 && pooled_.squares < least * least) return least;
  const double pooled = (pooled_.squares + usual_noise_weight * usual_noise * usual_noise) /
                        (pooled_.degrees + usual_noise_weight);
  const Spread total = blended(size, pooled, pooled_weight);
  return std::max(least, total.squares / total.degrees);
}

double RateSamples::variance_of_mean(BatchSize size) const {
  return variance(size) / static_cast<double>(by_size_.at(size).size());
}

std::optional<std::pair<double, double>> RateSamples::interval(BatchSize size) const {
  if (!has(size) || pooled_.degrees < 1) return std::nullopt;
  const Spread own = spread(size);
  const double others = pooled_.degrees - own.degrees;
  const double others_variance =
      others > 0 ? std::max(0.0, pooled_.squares - own.squares) / others : 0;
  const Spread total = blended(size, others_variance, std::min(others, pooled_weight));
  const double margin =
      student_t_95(total.degrees) * std::sqrt(total.squares / total.degrees / (own.degrees + 1));
  return std::pair(std::exp(mean(size) - margin), std::exp(mean(size) + margin));
}

}  // namespace batchfit
