#pragma once

#include <optional>

#include "batchfit/memory_limit.hpp"
#include "batchfit/search.hpp"

namespace batchfit {

/// A device's memory as a framework sees it. The pool is what the framework's allocator has taken.
struct DeviceMemory {
  Bytes pool_bytes = 0;
  /// Since the trial began. Unset where the framework cannot tell.
  std::optional<Bytes> pool_peak_bytes = {};
  /// Of the whole device, so other processes show in the difference.
  Bytes free_bytes = 0;
  Bytes total_bytes = 0;
  /// A limit that the user has put on the pool.
  std::optional<Bytes> pool_cap_bytes = {};
  Bytes granule_bytes = 0;
  /// The pool comes out of the host's memory, as on Apple's GPUs.
  bool is_unified = false;
};

/// Turns `memory_limit` and a device's own figures into each trial's reading.
class DeviceBudget {
 public:
  /// `start` is the device before any step, with its caches released. `host_free_bytes` bounds
  /// the growth of a pool in unified memory.
  DeviceBudget(const MemoryLimit& limit, const DeviceMemory& start,
               std::optional<Bytes> host_free_bytes = {});

  void begin_trial(const DeviceMemory& now);
  /// The trial so far. Nothing if the pool's peak is unknown.
  std::optional<MemoryReading> read(const DeviceMemory& now);

  [[nodiscard]] Bytes limit_bytes() const { return limit_; }
  /// Says so, once, if the device cannot give what `memory_limit` allows.
  void warn_if_short(TrialReport& report);

 private:
  [[nodiscard]] Bytes growth_outside(const DeviceMemory& now) const;

  Bytes outside_at_start_;
  Bytes limit_ = 0;
  std::optional<Bytes> refused_;
  Bytes baseline_ = 0;
  Bytes most_outside_ = 0;
};

}  // namespace batchfit
