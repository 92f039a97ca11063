#include "telemetry/own_memory_watch.hpp"

#include <chrono>
#include <new>
#include <utility>

namespace batchfit {

OwnMemoryWatch::OwnMemoryWatch(std::function<void(Bytes)> on_sample)
    : on_sample_(std::move(on_sample)), thread_([this] { sample_until_stopped(); }) {}

OwnMemoryWatch::~OwnMemoryWatch() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  thread_.join();
}

Bytes OwnMemoryWatch::reset_peak() {
  const std::scoped_lock lock(mutex_);
  memory_.reset_peak();
  return memory_.current_bytes();
}

std::optional<Bytes> OwnMemoryWatch::peak_bytes() {
  const std::scoped_lock lock(mutex_);
  memory_.sample();
  on_sample_(memory_.current_bytes());
  return memory_.peak_bytes();
}

void OwnMemoryWatch::sample_until_stopped() {
  std::unique_lock lock(mutex_);
  const auto pause = [this] {
    return std::chrono::duration<double>(memory_.seconds_to_next_sample(std::nullopt));
  };
  while (!stop_requested_.wait_for(lock, pause(), [this] { return stopping_; })) {
    try {
      memory_.sample();
      on_sample_(memory_.current_bytes());
    } catch (const std::bad_alloc&) {
      // Ignored: the step has used up the memory, and the high-water marks make up for it.
    }
  }
}

}  // namespace batchfit
