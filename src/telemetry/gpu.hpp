#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "batchfit/telemetry.hpp"

namespace batchfit {

/// One GPU, or one MIG slice. It is only ever read, and by one thread at a time.
class Gpu {
 public:
  struct Identity {
    std::string name;
    std::string uuid;
    /// "NVML" or "amdgpu".
    std::string source;
  };

  explicit Gpu(Identity identity) : identity_(std::move(identity)) {}
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  virtual ~Gpu() = default;

  [[nodiscard]] const Identity& identity() const { return identity_; }
  /// Only the three figures of memory, which are cheap enough to read often.
  virtual GpuReading read_memory() = 0;
  virtual GpuReading read() = 0;
  /// The memory of each process that computes on it, by id. Empty if that is unknown.
  virtual std::map<std::int64_t, std::optional<Bytes>> processes() { return {}; }
  /// Whether it has stopped answering, as when it falls off the bus.
  [[nodiscard]] virtual bool is_lost() const = 0;

 private:
  Identity identity_;
};

using Gpus = std::vector<std::shared_ptr<Gpu>>;

struct GpuInventory {
  /// In the order in which a workload numbers them.
  Gpus visible;
  /// Those that CUDA_VISIBLE_DEVICES or its kin hide.
  Gpus hidden;
  /// Why something could not be read or is uncertain, as sentences.
  std::vector<std::string> problems;
};

GpuInventory find_gpus();

/// The visible GPUs that the option `gpu` names: all if it is empty. Throws OptionError.
Gpus choose_gpus(const GpuInventory& inventory, const std::string& choice);

/// The names of the readings that `reading` has.
std::vector<std::string> readings_in(const GpuReading& reading);
std::vector<std::string> all_readings();

}  // namespace batchfit
