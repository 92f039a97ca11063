#include "search/memory_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace batchfit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
// A slope between closer sizes than this is mostly the allocator's rounding.
constexpr double trend_spacing = 0.9;

std::optional<double> needed_bytes(const TrialLog& log, BatchSize size,
                                   MemoryModel::Channel channel) {
  std::optional<double> needed;
  for (const Record* record : log.at(size)) {
    const auto& reading = record->report.*channel;
    if (reading && record->outcome() == log.latest(size)->outcome()) {
      needed = std::max(needed.value_or(0), static_cast<double>(reading->needed_bytes()));
    }
  }
  return needed;
}

}  // namespace

std::optional<MemoryModel> MemoryModel::fit(const TrialLog& log, Channel channel) {
  MemoryModel model;
  for (const Record& record : log.records()) {
    if (const auto& reading = record.report.*channel; reading && record.passed()) {
      model.latest_ = *reading;
    }
  }
  if (!model.latest_.limit_bytes) return std::nullopt;
  model.limit_ = static_cast<double>(*model.latest_.limit_bytes);
  // An allocator's limit may be all that the device has, so its rounding must not decide a trial.
  if (model.latest_.granule_bytes > 0) model.rounding_ = resident_noise;
  model.limit_ -= model.rounding_;
  model.sampled_ = channel == &TrialReport::host;

  const std::vector<BatchSize> sizes = log.passing_sizes();
  for (const BatchSize size : std::views::reverse(sizes)) {
    const auto bytes = needed_bytes(log, size, channel);
    if (!bytes) continue;
    const Point point{static_cast<double>(size), *bytes};
    if (model.trend_.empty() || point.size <= trend_spacing * model.trend_.back().size) {
      model.trend_.push_back(point);
    }
    model.growth_ = model.top().bytes - point.bytes;
    if (model.growth_ == 0) model.level_since_ = point.size;
  }
  if (model.trend_.empty()) return std::nullopt;

  const Record* failed = log.limit_above(sizes.back());
  if (failed != nullptr && failed->outcome() == Outcome::memory_limit && !model.latest_.enforced) {
    const auto bytes = needed_bytes(log, failed->size, channel);
    if (bytes && *bytes > std::max(model.limit_, model.top().bytes)) {
      model.over_ = {static_cast<double>(failed->size), *bytes};
    }
  }
  return model;
}

bool MemoryModel::responds() const { return !sampled_ || growth_ > resident_noise; }

double MemoryModel::slope(std::size_t segment) const {
  if (segment + 1 >= trend_.size()) return 0;
  const double rise = trend_[segment].bytes - trend_[segment + 1].bytes;
  if (rise <= (sampled_ ? resident_noise / 4 : 0)) return 0;
  return rise / (trend_[segment].size - trend_[segment + 1].size);
}

double MemoryModel::along_line(double bytes) const {
  return slope(0) > 0 ? top().size + (bytes - top().bytes) / slope(0) : infinity;
}

double MemoryModel::toward(const Point& over, double bytes) const {
  return std::lerp(top().size, over.size, (bytes - top().bytes) / (over.bytes - top().bytes));
}

// Along a parabola through the trend. Two points show no curvature, so the worst is assumed:
// that all their growth goes with the square of the size.
double MemoryModel::along_curve(double bytes) const {
  if (slope(0) == 0) return infinity;
  const double worst = slope(0) / (top().size + trend_[1].size);
  const double bend =
      trend_.size() < 3
          ? worst
          : std::clamp((slope(0) - slope(1)) / (top().size - trend_[2].size), 0.0, worst);
  double tangent = slope(0) + bend * (top().size - trend_[1].size);
  // Peaks do not bend down. Where they seem to, rounding has flattened the last slope.
  if (slope(1) > slope(0)) {
    const double overall = (top().bytes - trend_[2].bytes) / (top().size - trend_[2].size);
    tangent = overall + (overall - slope(0));
  }
  const double room = std::max(0.0, bytes - top().bytes);
  return top().size + 2 * room / (tangent + std::sqrt(tangent * tangent + 4 * bend * room));
}

// The part of the peak that is taken not to grow with the batch.
double MemoryModel::fixed_bytes() const {
  const double peak = top().bytes;
  const double baseline = std::min(static_cast<double>(latest_.baseline_bytes), peak);
  const double added = peak - baseline;
  const double growing = slope(0) * top().size;

  // Two like slopes show a line. One that explains under 1% of the peak is the tilt of a flat
  // stretch, such as the inputs beside an optimizer step; one that explains 8% is the real thing.
  double trust = 0;
  if (slope(0) > 0 && slope(1) > slope(0) / 2) {
    trust = std::clamp(std::log2(growing / added / 0.01) / 3, 0.0, 1.0);
  }
  return baseline - rounding_ + trust * std::max(0.0, added - growing - rounding_);
}

// k times the batch needs at most k times the memory that can grow.
double MemoryModel::proportional_bound(double bytes) const {
  const double fixed = fixed_bytes();
  if (top().bytes <= fixed) return infinity;
  return top().size * (bytes - fixed) / (top().bytes - fixed);
}

double MemoryModel::jump_to(double bytes) const {
  if (over_) return toward(*over_, bytes);
  if (pool_bound(bytes) < infinity) return std::min(along_curve(bytes), pool_bound(bytes));
  if (latest_.enforced) {
    // Too much costs only a stopped trial, so the trend is followed as soon as there is one.
    return slope(0) > 0 ? along_curve(bytes) : std::max(proportional_bound(bytes), 2 * top().size);
  }
  // The bound is a worst case, so it may use the margin that a limit normally leaves. But not just
  // past a knee, where the slope is understated, nor on an allocator, which may have no margin.
  const bool past_knee = slope(0) > 0 && slope(1) <= slope(0) / 2;
  const double bound = proportional_bound(bytes * (past_knee || rounding_ > 0 ? 1 : 1.08));
  // A peak that stays flat just under the limit for size after size must not make the search creep.
  constexpr std::ptrdiff_t patient_sizes = 11;
  const auto overdue = static_cast<double>(std::ssize(trend_) - patient_sizes);
  const double least = top().size * std::clamp(1 + overdue / 4, 1.0, 2.0);
  const double size = std::min(along_curve(bytes), std::max(bound, least));
  if (trend_.size() > 1) return size;
  // One point cannot show a square either. A short first jump keeps that risk small.
  constexpr double short_jump = 6;
  return std::min(size, std::max(short_jump * top().size, std::sqrt(size * top().size)));
}

// A slope across one of a pool's teeth says little, but the proportion holds.
double MemoryModel::pool_bound(double bytes) const {
  return latest_.pooled && responds() ? proportional_bound(bytes) : infinity;
}

double MemoryModel::expected_limit() const {
  return std::min(along_line(limit_), pool_bound(limit_));
}

double MemoryModel::next_size() const {
  // Along a stair's tread the trend promises nothing, so short strides at least double.
  const double stride = std::min(top().size - level_since_, top().size / 8);
  const double size = std::max(jump_to(limit_), over_ ? 0 : top().size + stride);
  if (!latest_.capacity_bytes) return size;
  // Close to where the caller would be killed, the last stretch is taken in short steps.
  const double clear = jump_to(static_cast<double>(*latest_.capacity_bytes) / sawtooth);
  return std::min(size, std::max(clear, top().size * short_step));
}

// How far the readings stray from a line.
double MemoryModel::scatter() const {
  if (trend_.size() < 3) return 0.02 * limit_;
  const double stray = std::abs(slope(0) - slope(1)) *
                       std::min(top().size - trend_[1].size, trend_[1].size - trend_[2].size);
  return std::min(stray, 0.02 * limit_);
}

bool MemoryModel::is_worth_trying(BatchSize size) const {
  // Far beyond the readings their noise would decide, so where it is safe the size is tried.
  constexpr double far = 4;
  if (latest_.enforced && static_cast<double>(size) > far * top().size) return true;
  const auto reaches = [&](double bytes, double least_gain) {
    double reach = std::min(along_line(bytes), pool_bound(bytes));
    if (over_) reach = std::min(std::max(reach, toward(*over_, bytes)), over_->size - 1);
    return reach * (1 + 1e-9) >= std::max(static_cast<double>(size), top().size * (1 + least_gain));
  };
  // Resident memory is too noisy for small gains, and an allocator's too coarse. Other readings are
  // followed to the last size, and one that only their scatter speaks for is tried if it is a gain.
  if (sampled_ || rounding_ > 0) return reaches(limit_, 0.02);
  return reaches(limit_, 0) || reaches(limit_ + scatter(), 0.002);
}

}  // namespace batchfit
