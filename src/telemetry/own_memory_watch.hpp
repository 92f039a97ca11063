#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "platform/tree_memory.hpp"

namespace batchfit {

/// Samples this process's tree on a thread of its own, for as long as it exists.
class OwnMemoryWatch {
 public:
  /// `on_sample` gets the resident memory, on either thread.
  explicit OwnMemoryWatch(std::function<void(Bytes)> on_sample);
  OwnMemoryWatch(const OwnMemoryWatch&) = delete;
  OwnMemoryWatch& operator=(const OwnMemoryWatch&) = delete;
  ~OwnMemoryWatch();

  /// Starts a new peak, and returns what is held now.
  Bytes reset_peak();
  /// Up to this moment.
  std::optional<Bytes> peak_bytes();

 private:
  void sample_until_stopped();

  std::function<void(Bytes)> on_sample_;
  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  TreeMemory memory_ = TreeMemory::of_this_process();
  std::thread thread_;
};

}  // namespace batchfit
