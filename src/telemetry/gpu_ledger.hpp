#pragma once

#include <memory>
#include <optional>
#include <set>

#include "batchfit/memory_limit.hpp"
#include "batchfit/search.hpp"
#include "telemetry/gpu.hpp"

namespace batchfit {

/// Where a workload lives, which decides what it keeps between trials.
enum class Residence { fresh_process, worker, this_process };

/// Tells a workload's memory on one GPU from what is free there, since figures for a single
/// process are missing or wrong in containers and on Windows.
class GpuLedger {
 public:
  GpuLedger(std::shared_ptr<Gpu> gpu, const MemoryLimit& limit, Residence residence);

  [[nodiscard]] Gpu& gpu() const { return *gpu_; }
  [[nodiscard]] const GpuReading& at_start() const { return at_start_; }
  /// Whether the workload has been seen to take memory on it.
  [[nodiscard]] bool is_used() const { return used_; }

  /// Whether another process has taken or freed much between two trials.
  [[nodiscard]] bool is_shared() const { return shared_; }

  void begin_trial();
  void note(const GpuReading& reading);
  /// The reading of this trial that had the least memory free.
  [[nodiscard]] const GpuReading& fullest() const { return fullest_; }
  /// The trial so far. Nothing if the GPU is unused, or was not read during the trial.
  [[nodiscard]] std::optional<MemoryReading> reading() const;

 private:
  void start_from(Bytes free_bytes);
  [[nodiscard]] bool only_strangers_run() const;

  std::shared_ptr<Gpu> gpu_;
  MemoryLimit requested_;
  Residence residence_;
  GpuReading at_start_;
  GpuReading fullest_;
  std::set<std::int64_t> strangers_;
  /// What would be free without the workload.
  std::optional<Bytes> available_;
  std::optional<Bytes> limit_;
  Bytes baseline_ = 0;
  std::optional<Bytes> peak_;
  bool used_ = false;
  bool shared_ = false;
};

}  // namespace batchfit
