#include "search/throughput_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <numbers>
#include <utility>

namespace batchfit {
namespace {

// The prior, in shares of throughput, set by replaying curves (benchmarks/replay.py). Loss and cost
// change little when any one of these is a third higher or lower.
constexpr double wander_per_doubling = 0.025;
constexpr double bump_at_a_size = 0.006;
// Hardware tends to like round sizes: each further bit set in a size costs this much.
constexpr double cost_of_a_bit = 0.005;
// How much of a corner between two measured sizes the curve may fill, as a standard deviation.
constexpr double corner_share = 0.35;
// For each doubling past a peak.
constexpr double typical_fall = 0.07;

double doublings(BatchSize lower, BatchSize upper) {
  return std::log2(static_cast<double>(upper) / static_cast<double>(lower));
}

// What the samples suggest for the sizes between two neighbouring measured ones. All figures are
// log throughput above that of the lower end.
class Stretch {
 public:
  Stretch(const RateSamples& samples, BatchSize lower, BatchSize upper)
      : lower_(lower), upper_(upper), rise_(samples.mean(upper) - samples.mean(lower)) {
    const auto slope = [&](BatchSize from, BatchSize to) {
      return (samples.mean(to) - samples.mean(from)) / doublings(from, to);
    };
    const auto& sizes = samples.by_size();
    if (const auto at = sizes.lower_bound(lower * 2 / 3 + 1); at != sizes.begin()) {
      slope_before_ = std::min(slope_before_, slope(std::prev(at)->first, lower));
    }
    if (const auto at = sizes.lower_bound(upper * 3 / 2); at != sizes.end()) {
      slope_after_ = slope(upper, at->first) - typical_fall / 2;
    }
    const double chance = wander_per_doubling * wander_per_doubling * doublings(lower, upper) +
                          2 * bump_at_a_size * bump_at_a_size + samples.variance_of_mean(lower) +
                          samples.variance_of_mean(upper);
    real_share_ = rise_ * rise_ > 2 * chance ? 1 - 2 * chance / (rise_ * rise_) : 0;
  }

  // The part of the rise that chance cannot explain is taken as it is; the rest is smoothed.
  [[nodiscard]] double trend(BatchSize size) const { return real_share_ * chord(size); }

  // How far above the chord the slopes on either side would meet, if the curve turned sharply.
  [[nodiscard]] double corner(BatchSize size) const {
    const double rising = slope_before_ * doublings(lower_, size);
    // A real drop can be a cliff anywhere in the stretch, with the rise going on up to it.
    double falling = rise_ - slope_after_ * doublings(size, upper_);
    if (rise_ < 0) falling = std::max(falling, real_share_ * rising);
    const double roof = std::min(rising, falling);
    return std::max(0.0, roof - chord(size));
  }

 private:
  // Step time, not throughput, is what is close to linear between two sizes.
  [[nodiscard]] double chord(BatchSize size) const {
    const double share = static_cast<double>(size - lower_) / static_cast<double>(upper_ - lower_);
    const double seconds = std::lerp(static_cast<double>(lower_),
                                     static_cast<double>(upper_) * std::exp(-rise_), share);
    return std::log(static_cast<double>(size) / seconds);
  }

  BatchSize lower_;
  BatchSize upper_;
  double rise_;
  // For each doubling. Without a neighbour: the steepest rise possible, and a typical fall.
  double slope_before_ = std::numbers::ln2;
  double slope_after_ = -typical_fall;
  double real_share_ = 0;
};

}  // namespace

ThroughputModel::ThroughputModel(std::vector<BatchSize> sizes, const RateSamples& samples)
    : sizes_(std::move(sizes)), mean_(count()), covariance_(count() * count()) {
  set_prior(samples);
  for (std::size_t index = 0; index < count(); ++index) {
    if (!samples.has(size(index))) continue;
    condition(index, samples.mean(size(index)), samples.variance_of_mean(size(index)));
  }
}

void ThroughputModel::set_prior(const RateSamples& samples) {
  for (std::size_t row = 0; row < count(); ++row) {
    for (std::size_t column = 0; column < count(); ++column) {
      // The 1 leaves the level of the whole curve free.
      covariance(row, column) = 1 + wander_per_doubling * wander_per_doubling *
                                        doublings(size(0), size(std::min(row, column)));
    }
    covariance(row, row) += bump_at_a_size * bump_at_a_size;
  }

  mean_[0] = samples.mean(size(0));
  for (std::size_t lower = 0, upper = 1; upper < count(); ++upper) {
    if (!samples.has(size(upper))) continue;
    const Stretch stretch(samples, size(lower), size(upper));
    for (std::size_t index = lower + 1; index <= upper; ++index) {
      const double corner = index < upper ? stretch.corner(size(index)) : 0;
      mean_[index] = mean_[lower] + stretch.trend(size(index));
      covariance(index, index) += std::pow(corner_share * corner, 2);
    }
    lower = upper;
  }

  for (std::size_t index = 0; index < count(); ++index) {
    const int bits = std::popcount(static_cast<std::uint64_t>(size(index)));
    mean_[index] -= cost_of_a_bit * std::min(bits - 1, 2);
  }
}

// One Kalman update.
void ThroughputModel::condition(std::size_t index, double log_rate, double noise_variance) {
  std::vector<double> link(count());
  for (std::size_t row = 0; row < count(); ++row) link[row] = covariance(row, index);
  const double surprise = log_rate - mean_[index];
  for (std::size_t row = 0; row < count(); ++row) {
    const double gain = link[row] / (link[index] + noise_variance);
    mean_[row] += gain * surprise;
    for (std::size_t column = 0; column < count(); ++column) {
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
  return covariance_[row * count() + column];
}

double ThroughputModel::covariance(std::size_t row, std::size_t column) const {
  return covariance_[row * count() + column];
}

}  // namespace batchfit
