#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "platform/system.hpp"

// A forked child has a copy of every object, but of no thread except the one that forked.
namespace batchfit {

/// Tells whether its owner is such a copy.
class ForkWatch {
 public:
  [[nodiscard]] bool is_in_fork() const { return own_process_id() != process_; }

 private:
  std::int64_t process_ = own_process_id();
};

/// A mutex for short spells. A forked child takes it over from the thread that it has lost.
class ForkSafeMutex {
 public:
  void lock() {
    const std::int64_t self = own_process_id();
    while (holder_.exchange(self) == self) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
  void unlock() { holder_ = 0; }

 private:
  std::atomic<std::int64_t> holder_ = 0;
};

}  // namespace batchfit
