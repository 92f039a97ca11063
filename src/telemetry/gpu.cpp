#include "telemetry/gpu.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"
#include "platform/system.hpp"
#include "telemetry/amdgpu.hpp"
#include "telemetry/nvml.hpp"

namespace batchfit {
namespace {

using Lookup = std::function<std::shared_ptr<Gpu>(const std::string&)>;

// By its place in `gpus`, or by a start of its UUID that no other shares.
std::shared_ptr<Gpu> named(const Gpus& gpus, std::string_view name) {
  if (const auto index = parse_integer(name)) {
    return *index >= 0 && *index < std::ssize(gpus) ? gpus[static_cast<std::size_t>(*index)]
                                                    : nullptr;
  }
  const auto matches = [start = to_lower(name)](const auto& gpu) {
    return !start.empty() && to_lower(gpu->identity().uuid).starts_with(start);
  };
  return std::ranges::count_if(gpus, matches) == 1 ? *std::ranges::find_if(gpus, matches) : nullptr;
}

// As the runtimes read it: empty hides all, and a name that fits nothing ends the list.
Gpus left_by(const char* variable, const Gpus& gpus, const Lookup& find_slice = {}) {
  const auto list = variable_if_set(variable);
  if (!list) return gpus;
  Gpus left;
  for (const std::string_view piece : split(*list, ",")) {
    const std::string name(trim(piece));
    auto gpu = find_slice && name.starts_with("MIG-") ? find_slice(name) : named(gpus, name);
    if (!gpu || std::ranges::find(left, gpu) != left.end()) break;
    left.push_back(std::move(gpu));
  }
  return left;
}

bool is_order_uncertain(const Gpus& gpus) {
  const auto list = environment_variable("CUDA_VISIBLE_DEVICES");
  const bool by_number = list && list->front() >= '0' && list->front() <= '9';
  return by_number && environment_variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" &&
         std::ranges::any_of(gpus, [&](const auto& gpu) {
           return gpu->identity().name != gpus.front()->identity().name;
         });
}

void add(const Gpus& all, const Gpus& visible, GpuInventory& inventory) {
  inventory.visible.insert(inventory.visible.end(), visible.begin(), visible.end());
  for (const auto& gpu : all) {
    if (std::ranges::find(visible, gpu) == visible.end()) inventory.hidden.push_back(gpu);
  }
}

}  // namespace

GpuInventory find_gpus() {
  GpuInventory inventory;
  const NvidiaGpus nvidia = find_nvidia_gpus();
  if (!nvidia.problem.empty()) inventory.problems.push_back(nvidia.problem);
  add(nvidia.gpus, left_by("CUDA_VISIBLE_DEVICES", nvidia.gpus, nvidia.find_slice), inventory);
  if (is_order_uncertain(nvidia.gpus)) {
    inventory.problems.emplace_back(
        "The GPUs are of different models, which CUDA may number in another order than NVML. Set "
        "CUDA_DEVICE_ORDER=PCI_BUS_ID, or put UUIDs in CUDA_VISIBLE_DEVICES.");
  }

  const Gpus amd = find_amd_gpus();
  const char* hip =
      variable_if_set("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  add(amd, left_by(hip, left_by("ROCR_VISIBLE_DEVICES", amd)), inventory);
  return inventory;
}

Gpus choose_gpus(const GpuInventory& inventory, const std::string& choice) {
  if (choice.empty()) return inventory.visible;
  if (auto gpu = named(inventory.visible, trim(choice))) return {std::move(gpu)};
  std::string known;
  for (std::size_t index = 0; index < inventory.visible.size(); ++index) {
    known += formatted("{} ({}), ", index, printable(inventory.visible[index]->identity().name));
  }
  throw OptionError(formatted(
      "`gpu` '{}' names no visible GPU. Choose from {}none; 'batchfit doctor' lists them.{}",
      one_line(choice), known, inventory.problems.empty() ? "" : " " + inventory.problems.front()));
}

std::vector<std::string> readings_in(const GpuReading& reading) {
  std::vector<std::string> names;
  const auto note = [&](const char* name, const auto& value) {
    if (value) names.emplace_back(name);
  };
  note("utilization", reading.busy_percent);
  note("memory utilization", reading.memory_busy_percent);
  note("memory", reading.free_bytes);
  note("temperature", reading.celsius);
  note("power", reading.watts);
  note("energy", reading.joules);
  note("clocks", reading.core_mhz);
  note("throttle reasons", reading.throttled_by);
  return names;
}

std::vector<std::string> all_readings() {
  return readings_in({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, std::vector<std::string>{}});
}

}  // namespace batchfit
