#pragma once

#include "telemetry/gpu.hpp"

namespace batchfit {

/// The cards that the amdgpu driver shows in sysfs, in the order of their bus addresses.
Gpus find_amd_gpus();

}  // namespace batchfit
