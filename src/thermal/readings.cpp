#include "thermal/readings.hpp"

#include <algorithm>
#include <cmath>

namespace batchfit {

bool is_plausible(std::optional<double> celsius) {
  return celsius && *celsius > 0 && *celsius <= 150;
}

std::optional<double> SpikeGate::admit(std::optional<double> celsius) {
  // A real die can jump further than this in a second, so a jump costs one poll and no more.
  constexpr double jump = 15;
  if (!celsius || !is_plausible(celsius)) return std::nullopt;
  if (last_ && std::abs(*celsius - *last_) > jump) {
    const bool confirmed = held_ && (*held_ > *last_) == (*celsius > *last_);
    if (!confirmed) {
      held_ = celsius;
      return std::nullopt;
    }
  }
  held_.reset();
  return last_ = celsius;
}

std::optional<double> ReadingLog::add(std::optional<double> celsius) {
  const auto believed = gate_.admit(celsius);
  if (!believed) {
    ++blind_samples_;
    ++blind_in_a_row_;
    return std::nullopt;
  }
  highest_ = std::max(highest_, *believed);
  lowest_ = samples_ == 0 ? *believed : std::min(lowest_, *believed);
  sum_ += *believed;
  over_target_ += *believed > target_ ? 1 : 0;
  ++samples_;
  blind_in_a_row_ = 0;
  return believed;
}

bool ReadingLog::is_blind() const { return blind_in_a_row_ >= (has_ever_seen() ? 3 : 1); }

}  // namespace batchfit
