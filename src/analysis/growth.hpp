#pragma once

#include <optional>
#include <vector>

#include "batchfit/types.hpp"

namespace batchfit {

/// A run's memory over time, in a bounded number of readings.
class MemoryTrend {
 public:
  void add(double moment, Bytes bytes);

  /// The bytes that it gained in the last third of the time from `since` on, if it was rising all
  /// through that time.
  [[nodiscard]] std::optional<Bytes> last_rise(double since) const;
  /// Whether it moved by more than noise from `since` on.
  [[nodiscard]] bool has_moved(double since) const;

 private:
  struct Reading {
    double moment;
    Bytes bytes;
  };

  std::vector<Reading> readings_;
};

}  // namespace batchfit
