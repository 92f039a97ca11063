#include "workload/device_budget.hpp"

#include <algorithm>
#include <utility>

#include "core/formatted.hpp"
#include "core/quantities.hpp"

namespace batchfit {
namespace {

Bytes outside_pool(const DeviceMemory& memory) {
  return memory.total_bytes - memory.free_bytes - memory.pool_bytes;
}

}  // namespace

DeviceBudget::DeviceBudget(const MemoryLimit& limit, const DeviceMemory& start,
                           std::optional<Bytes> host_free_bytes)
    : outside_at_start_(outside_pool(start)) {
  Bytes free = start.free_bytes;
  if (start.is_unified) free = std::min(free, host_free_bytes.value_or(free));
  const Bytes available =
      std::min(free + start.pool_bytes, start.pool_cap_bytes.value_or(start.total_bytes));
  limit_ = std::min(limit.resolve(available, start.total_bytes), available);
  if (limit.bytes() > limit_) refused_ = limit.bytes();
  begin_trial(start);
}

// Paged optimizers, kernels' code and other processes all show here, and all leave less room.
Bytes DeviceBudget::growth_outside(const DeviceMemory& now) const {
  return std::max<Bytes>(0, outside_pool(now) - outside_at_start_);
}

void DeviceBudget::begin_trial(const DeviceMemory& now) {
  most_outside_ = growth_outside(now);
  baseline_ = now.pool_bytes + most_outside_;
}

std::optional<MemoryReading> DeviceBudget::read(const DeviceMemory& now) {
  most_outside_ = std::max(most_outside_, growth_outside(now));
  if (!now.pool_peak_bytes) return std::nullopt;
  return MemoryReading{.peak_bytes = *now.pool_peak_bytes + most_outside_,
                       .baseline_bytes = baseline_,
                       .limit_bytes = limit_,
                       .granule_bytes = now.granule_bytes};
}

void DeviceBudget::warn_if_short(TrialReport& report) {
  if (const auto asked = std::exchange(refused_, std::nullopt)) {
    report.warnings.push_back(
        formatted("The memory limit is {}, but the device can spare only {}, so that applies.",
                  format_bytes(*asked), format_bytes(limit_)));
  }
}

}  // namespace batchfit
