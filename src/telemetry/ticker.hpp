#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace batchfit {

/// Calls a function on a thread of its own, after each `seconds`, until it is destroyed.
class Ticker {
 public:
  Ticker(double seconds, std::function<void(const std::stop_token&)> tick)
      : thread_([seconds, tick = std::move(tick)](const std::stop_token& stop) {
          std::mutex mutex;
          std::condition_variable_any alarm;
          std::unique_lock lock(mutex);
          while (!alarm.wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                 [&] { return stop.stop_requested(); })) {
            tick(stop);
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace batchfit
