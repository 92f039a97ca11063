#include "store/host_json.hpp"

#include "batchfit/version.hpp"
#include "store/result_json.hpp"

namespace batchfit {

std::string host_to_json(const HostCpus& cpus, const HostMemory& memory, const GpuInventory& gpus,
                         const SensorInventory& sensors) {
  Json visible = Json::array();
  for (const auto& gpu : gpus.visible) {
    const auto& [name, uuid, source] = gpu->identity();
    const GpuReading now = gpu->read();
    visible.push_back({{"index", visible.size()},
                       {"name", name},
                       {"uuid", uuid.empty() ? Json() : Json(uuid)},
                       {"source", source},
                       {"readings", readings_in(now)},
                       {"now", reading_json(now)}});
  }
  Json limits = Json::array();
  for (const GroupMemoryLimit& group : memory.group_limits) {
    limits.push_back({{"file", group.file.string()},
                      {"limit_bytes", group.limit_bytes},
                      {"free_bytes", group.free_bytes}});
  }
  Json temperatures = Json::array();
  for (const auto& [sensor, celsius, used] : sensors.sensors) {
    temperatures.push_back({{"name", sensor.name()},
                            {"file", sensor.file.string()},
                            {"celsius", or_null(celsius)},
                            {"cpu", sensor.rank != SensorRank::not_cpu},
                            {"used", used}});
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
                    {"budget_bytes", or_null(memory.budget_bytes())}}},
                  {"gpus", visible},
                  {"gpu_problems", gpus.problems},
                  {"sensors", temperatures},
                  {"sensor_warning", or_null(sensors.caveat)}});
}

}  // namespace batchfit
