#include "workload/memory_budget.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/quantities.hpp"
#include "platform/host.hpp"

namespace batchfit {

void MemoryBudget::refresh(Bytes held_bytes) {
  const HostMemory host = read_host_memory();
  if (!requested_) requested_ = limit_.bytes();
  const auto budget = host.budget_bytes();
  if (!budget) return;
  const Bytes total = host.total_bytes().value_or(*budget + held_bytes);
  const Bytes available = std::min(*budget + held_bytes, total);
  capacity_ = std::min(capacity_.value_or(available), available);
  if (!requested_) requested_ = limit_.resolve(available, total);
}

// Short of the budget by enough to stop a growing trial before the kernel does.
std::optional<Bytes> MemoryBudget::host_limit() const {
  if (!capacity_) return std::nullopt;
  return *capacity_ - std::min(*capacity_ / 20, 512 * mebibyte);
}

std::optional<Bytes> MemoryBudget::resident_limit(bool reports_own_peak) const {
  const auto host = host_limit();
  if (!requested_ || (reports_own_peak && limit_.bytes())) return host;
  return std::min(*requested_, host.value_or(*requested_));
}

MemoryReading MemoryBudget::reading(Bytes peak_bytes, bool reports_own_peak) const {
  return {.peak_bytes = peak_bytes, .limit_bytes = resident_limit(reports_own_peak)};
}

void MemoryBudget::warn_if_short(bool reports_own_peak, TrialReport& report) {
  const auto host = host_limit();
  if (warned_ || reports_own_peak || !host || !requested_ || *requested_ <= *host) return;
  warned_ = true;
  report.warnings.push_back(
      fmt::format("The memory limit is {}, but this host can spare only {}, so that applies.",
                  format_bytes(*requested_), format_bytes(*host)));
}

}  // namespace batchfit
