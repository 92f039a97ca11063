#pragma once

#include <functional>
#include <string>

#include "telemetry/gpu.hpp"

namespace batchfit {

struct NvidiaGpus {
  /// In NVML's order.
  Gpus gpus = {};
  /// A MIG slice by its id, or null.
  std::function<std::shared_ptr<Gpu>(const std::string&)> find_slice = {};
  /// A sentence, if NVML is there and does not work.
  std::string problem = {};
};

/// Loads BATCHFIT_NVML_LIBRARY, or else the driver's library. Without one there are no GPUs.
NvidiaGpus find_nvidia_gpus();

}  // namespace batchfit
