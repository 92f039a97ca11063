// Replaces PyTorch's CPU allocator with one that has a capacity and keeps a GPU's statistics.
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>

namespace {

constexpr std::int64_t block = 512;
constexpr std::int64_t page = 2 << 20;

std::int64_t round_up(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// device.py reads and writes these fields.
struct Statistics {
  std::int64_t capacity, allocated, peak_allocated, reserved, peak_reserved, refusals;
} statistics;

// Memory of its own, touched in advance, so that no tool's time goes to page faults.
class Arena {
 public:
  void open(std::int64_t capacity) {
    const std::int64_t span = 8 * capacity;  // Gaps cost addresses, never capacity.
    void* start = mmap(nullptr, span, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    TORCH_CHECK(start != MAP_FAILED, "the emulated device could not be mapped");
    madvise(start, span, MADV_HUGEPAGE);
    std::memset(start, 0, capacity + capacity / 8);
    gaps_[static_cast<char*>(start)] = span;
  }

  void* take(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                                  [&](const auto& one) { return one.second >= bytes; });
    if (statistics.allocated + bytes > statistics.capacity || gap == gaps_.end()) {
      ++statistics.refusals;
      TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. Tried to allocate ", bytes,
                       " bytes on the emulated device.");
    }
    const auto [start, length] = *gap;
    gaps_.erase(gap);
    if (length > bytes) gaps_[start + bytes] = length - bytes;
    taken_[start] = bytes;
    statistics.allocated += bytes;
    statistics.peak_allocated = std::max(statistics.peak_allocated, statistics.allocated);
    statistics.reserved = std::max(statistics.reserved, round_up(statistics.allocated, page));
    statistics.peak_reserved = std::max(statistics.peak_reserved, statistics.reserved);
    return start;
  }

  void give_back(char* start) {
    const std::scoped_lock lock(mutex_);
    std::int64_t bytes = taken_.extract(start).mapped();
    statistics.allocated -= bytes;
    if (auto after = gaps_.extract(start + bytes)) bytes += after.mapped();
    const auto gap = gaps_.emplace(start, bytes).first;
    if (gap == gaps_.begin()) return;
    if (const auto before = std::prev(gap); before->first + before->second == start) {
      before->second += bytes;
      gaps_.erase(gap);
    }
  }

 private:
  std::mutex mutex_;
  std::map<char*, std::int64_t> gaps_;
  std::map<char*, std::int64_t> taken_;
};

Arena& arena = *new Arena;  // Tensors outlive static destructors.

void release(void* data) {
  if (data != nullptr) arena.give_back(static_cast<char*>(data));
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = bytes == 0 ? nullptr : arena.take(round_up(bytes, block));
    return {data, data, &release, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

extern "C" void* install(std::int64_t capacity) {
  statistics.capacity = capacity;
  arena.open(capacity);
  c10::SetCPUAllocator(new Allocator, UINT8_MAX);
  return &statistics;
}
