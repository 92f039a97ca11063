#pragma once

#include <string>

#include "platform/host.hpp"
#include "telemetry/gpu.hpp"
#include "telemetry/heat_sensors.hpp"

namespace batchfit {

std::string host_to_json(const HostCpus& cpus, const HostMemory& memory, const GpuInventory& gpus,
                         const SensorInventory& sensors);

}  // namespace batchfit
