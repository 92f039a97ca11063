#include "store/host_json.hpp"

#include "batchfit/version.hpp"
#include "store/json.hpp"

namespace batchfit {

std::string host_to_json(const HostCpus& cpus, const HostMemory& memory) {
  Json limits = Json::array();
  for (const GroupMemoryLimit& group : memory.group_limits) {
    limits.push_back({{"file", group.file.string()},
                      {"limit_bytes", group.limit_bytes},
                      {"free_bytes", group.free_bytes}});
  }
  return to_text({{"schema_version", 1},
                  {"batchfit_version", version},
                  {"cpus",
                   {{"model", or_null(cpus.model)},
                    {"online", cpus.online},
                    {"in_affinity", cpus.in_affinity},
                    {"quota", or_null(cpus.quota)},
                    {"usable", cpus.usable()}}},
                  {"memory",
                   {{"total_bytes", or_null(memory.machine_bytes)},
                    {"available_bytes", or_null(memory.machine_available_bytes)},
                    {"cgroup_limits", limits},
                    {"budget_bytes", or_null(memory.budget_bytes())}}}});
}

}  // namespace batchfit
