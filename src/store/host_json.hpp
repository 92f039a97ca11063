#pragma once

#include <string>

#include "platform/host.hpp"

namespace batchfit {

std::string host_to_json(const HostCpus& cpus, const HostMemory& memory);

}  // namespace batchfit
