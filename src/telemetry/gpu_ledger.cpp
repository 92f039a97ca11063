#include "telemetry/gpu_ledger.hpp"

#include <algorithm>
#include <utility>

#include "core/quantities.hpp"
#include "platform/system.hpp"

namespace batchfit {
namespace {

// A desktop's memory moves by less than this, and a compute context alone takes more.
constexpr Bytes least_use = 64 * mebibyte;

}  // namespace

GpuLedger::GpuLedger(std::shared_ptr<Gpu> gpu, const MemoryLimit& limit, Residence residence)
    : gpu_(std::move(gpu)), requested_(limit), residence_(residence), at_start_(gpu_->read()) {
  Bytes held = 0;
  for (const auto& [id, bytes] : gpu_->processes()) {
    if (residence != Residence::this_process) {
      strangers_.insert(id);
    } else if (id == own_process_id()) {
      held = bytes.value_or(0);
    }
  }
  if (at_start_.free_bytes) start_from(*at_start_.free_bytes + held);
}

// The limit can fall, but never rises: what another process has freed, it may take again.
void GpuLedger::start_from(Bytes free_bytes) {
  available_ = free_bytes;
  const Bytes limit = std::min(
      requested_.resolve(free_bytes, at_start_.total_bytes.value_or(free_bytes)), free_bytes);
  limit_ = std::min(limit_.value_or(limit), limit);
}

void GpuLedger::begin_trial() {
  peak_.reset();
  fullest_ = gpu_->read_memory();
  const auto free = fullest_.free_bytes;
  if (!free) return;
  // What a workload that lives on has taken cannot be told from what others have.
  const Bytes change = *free - available_.value_or(*free);
  constexpr Bytes notable_fraction = 20;
  shared_ = shared_ || (residence_ == Residence::fresh_process ? std::abs(change) : change) >
                           *free / notable_fraction;
  if (residence_ == Residence::fresh_process || !available_) start_from(*free);
  available_ = std::max(available_, free);
  baseline_ = available_.value_or(*free) - *free;
}

void GpuLedger::note(const GpuReading& reading) {
  if (!reading.free_bytes || !available_) return;
  if (reading.used_bytes > fullest_.used_bytes) fullest_ = reading;
  const Bytes taken = *available_ - *reading.free_bytes;
  if (taken <= peak_.value_or(0)) return;
  peak_ = taken;
  // This process may hold a model there, and yet be asked about work on the CPU.
  const Bytes growth = residence_ == Residence::this_process
                           ? at_start_.free_bytes.value_or(0) - *reading.free_bytes
                           : taken;
  used_ = used_ || (growth >= least_use && !only_strangers_run());
}

bool GpuLedger::only_strangers_run() const {
  const auto running = gpu_->processes();
  return !running.empty() && std::ranges::all_of(running, [&](const auto& process) {
    return strangers_.contains(process.first);
  });
}

std::optional<MemoryReading> GpuLedger::reading() const {
  if (!used_ || !peak_ || gpu_->is_lost()) return std::nullopt;
  return MemoryReading{.peak_bytes = *peak_, .baseline_bytes = baseline_, .limit_bytes = limit_};
}

}  // namespace batchfit
