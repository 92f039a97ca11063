#pragma once

#include <cstdint>
#include <optional>

namespace batchfit {

/// Whether a running processor can be at this temperature. Broken sensors read 0, -273 or 255.
bool is_plausible(std::optional<double> celsius);

/// Drops impossible readings, and holds back a jump until the next reading confirms it.
class SpikeGate {
 public:
  std::optional<double> admit(std::optional<double> celsius);

 private:
  std::optional<double> last_;
  std::optional<double> held_;
};

/// A sensor's readings in brief, in constant memory.
class ReadingLog {
 public:
  explicit ReadingLog(double target) : target_(target) {}

  /// Returns the reading if it is believed.
  std::optional<double> add(std::optional<double> celsius);

  [[nodiscard]] bool has_ever_seen() const { return samples_ > 0; }
  /// It was polled and never read, or the last few polls have failed.
  [[nodiscard]] bool is_blind() const;

  /// Fills the fields that the summaries of the controller and of the jobs share.
  void describe(auto& summary) const {
    summary.samples = samples_;
    summary.blind_samples = blind_samples_;
    summary.blind = is_blind();
    if (samples_ == 0) return;
    summary.temp_mean = sum_ / static_cast<double>(samples_);
    summary.temp_max = highest_;
    summary.temp_min = lowest_;
    summary.time_over_target = static_cast<double>(over_target_) / static_cast<double>(samples_);
  }

 private:
  double target_;
  SpikeGate gate_;
  std::int64_t samples_ = 0;
  std::int64_t blind_samples_ = 0;
  std::int64_t blind_in_a_row_ = 0;
  std::int64_t over_target_ = 0;
  double sum_ = 0;
  double highest_ = 0;
  double lowest_ = 0;
};

}  // namespace batchfit
