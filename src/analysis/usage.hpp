#pragma once

#include <optional>
#include <vector>

#include "batchfit/telemetry.hpp"

namespace batchfit {

/// One sample as a usage of its own, to be combined with others.
Usage usage_of(const Sample& sample);

/// Averages are averaged and maxima maximized, each over the parts that have it.
Usage combine(const std::vector<Usage>& parts);

/// Keeps evenly spaced samples, at most about 2,000 however many are added.
class Timeline {
 public:
  void add(const Sample& sample);
  [[nodiscard]] const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::vector<Sample> samples_;
  double spacing_ = 0;
};

}  // namespace batchfit
