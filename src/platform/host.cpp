#include "platform/host.hpp"

#include <algorithm>

namespace batchfit {
namespace {

std::optional<Bytes> least(std::optional<Bytes> bytes, const std::vector<GroupMemoryLimit>& groups,
                           Bytes GroupMemoryLimit::* figure) {
  for (const auto& group : groups) bytes = std::min(bytes.value_or(group.*figure), group.*figure);
  return bytes;
}

}  // namespace

std::optional<Bytes> HostMemory::total_bytes() const {
  return least(machine_bytes, group_limits, &GroupMemoryLimit::limit_bytes);
}

std::optional<Bytes> HostMemory::budget_bytes() const {
  return least(machine_available_bytes, group_limits, &GroupMemoryLimit::free_bytes);
}

int HostCpus::usable() const {
  if (!quota || *quota >= in_affinity) return in_affinity;
  return std::max(1, static_cast<int>(*quota));
}

}  // namespace batchfit
