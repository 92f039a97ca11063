#include "search/throughput_model.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace batchfit {
double knob(const char* n, double d) { const char* v = std::getenv(n); return v ? std::atof(v) : d; }
namespace {

// Standard deviations, as shares of throughput.
const double wander_per_doubling = knob("WANDER", 0.025);
const double bump_at_a_size = knob("BUMP", 0.007);
const double drift_over_the_search = knob("DRIFT", 0.02);
// Between two sizes that differ in throughput, this share of the difference may be a knee.
const double knee_share = knob("KNEE", 0.2);

double doublings(BatchSize lower, BatchSize upper) {
  return std::log2(static_cast<double>(upper) / static_cast<double>(lower));
}

// Step time, not throughput, is what is close to linear between two sizes.
double interpolate(const RateSamples& samples, BatchSize lower, BatchSize upper, BatchSize size) {
  const auto seconds = [&](BatchSize at) {
    return static_cast<double>(at) * std::exp(samples.mean(lower) - samples.mean(at));
  };
  const double share = static_cast<double>(size - lower) / static_cast<double>(upper - lower);
  return std::log(static_cast<double>(size) / std::lerp(seconds(lower), seconds(upper), share));
}

}  // namespace

ThroughputModel::ThroughputModel(std::vector<BatchSize> sizes, const RateSamples& samples)
    : sizes_(std::move(sizes)), mean_(count() + 1), covariance_(mean_.size() * mean_.size()) {
  set_prior(samples);
  double span = 0;
  for (const auto& [size, taken] : samples.by_size()) span = std::max(span, taken.back().when);
  for (std::size_t index = 0; index < count(); ++index) {
    if (!samples.has(size(index))) continue;
    const double noise = samples.variance(size(index));
    for (const auto& sample : samples.by_size().at(size(index))) {
      condition(index, sample.log_rate, span > 0 ? sample.when / span : 0, noise);
    }
  }
}

void ThroughputModel::set_prior(const RateSamples& samples) {
  std::vector<double> walk(count(), 1.0);  // The level of the whole curve is free.
  std::vector<double> bump(count(), bump_at_a_size * bump_at_a_size);
  mean_[0] = samples.mean(size(0));

  for (std::size_t lower = 0, upper = 1; upper < count(); ++upper) {
    if (!samples.has(size(upper))) continue;
    const double width = doublings(size(lower), size(upper));
    const double wander = wander_per_doubling * wander_per_doubling * width;
    const double rise = samples.mean(size(upper)) - samples.mean(size(lower));
    const auto error = [&](std::size_t index) {
      return samples.variance(size(index)) / static_cast<double>(samples.by_size().at(size(index)).size());
    };
    // The part of the rise that chance cannot explain is taken as it is.
    const double chance = wander + error(lower) + error(upper) + 2 * bump[lower];
    const double real_share = rise * rise > 0 ? std::max(0.0, 1 - 2 * chance / (rise * rise)) : 0;
    const double knee = knee_share * real_share * rise;
    const double link = wander + knee * knee * std::min(width, 1.0) * width;

    for (std::size_t index = lower + 1; index <= upper; ++index) {
      const double share = doublings(size(lower), size(index)) / width;
      const double curve = interpolate(samples, size(lower), size(upper), size(index));
      mean_[index] = mean_[lower] + real_share * curve;
      walk[index] = walk[lower] + link * share;
    }
    lower = upper;
  }

  for (std::size_t row = 0; row < count(); ++row) {
    for (std::size_t column = 0; column < count(); ++column) {
      covariance(row, column) = walk[std::min(row, column)];
    }
    covariance(row, row) += bump[row];
  }
  covariance(count(), count()) = drift_over_the_search * drift_over_the_search;
}

// One Kalman update. A sample reads its size's throughput plus the drift up to its moment.
void ThroughputModel::condition(std::size_t index, double log_rate, double when,
                                double noise_variance) {
  const std::size_t drift = count();
  std::vector<double> link(mean_.size());
  for (std::size_t row = 0; row < link.size(); ++row) {
    link[row] = covariance(row, index) + when * covariance(row, drift);
  }
  const double variance = link[index] + when * link[drift] + noise_variance;
  const double surprise = log_rate - mean_[index] - when * mean_[drift];
  for (std::size_t row = 0; row < link.size(); ++row) {
    const double gain = link[row] / variance;
    mean_[row] += gain * surprise;
    for (std::size_t column = 0; column < link.size(); ++column) {
      covariance(row, column) -= gain * link[column];
    }
  }
}

double ThroughputModel::gap_deviation(std::size_t first, std::size_t second) const {
  return std::sqrt(std::max(
      0.0, covariance(first, first) + covariance(second, second) - 2 * covariance(first, second)));
}

double ThroughputModel::gap_shift(std::size_t first, std::size_t second, std::size_t probed,
                                  double noise_variance) const {
  return std::abs(covariance(first, probed) - covariance(second, probed)) /
         std::sqrt(std::max(0.0, covariance(probed, probed)) + noise_variance);
}

double& ThroughputModel::covariance(std::size_t row, std::size_t column) {
  return covariance_[row * mean_.size() + column];
}

double ThroughputModel::covariance(std::size_t row, std::size_t column) const {
  return covariance_[row * mean_.size() + column];
}

}  // namespace batchfit
