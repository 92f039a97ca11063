#pragma once

#include <functional>
#include <memory>
#include <stop_token>

namespace batchfit {

/// Calls a function on a thread of its own, after each pause, until it is destroyed.
class Ticker {
 public:
  using Tick = std::function<void(const std::stop_token&)>;

  /// `pause` gives the seconds until the next tick, and is called on that thread too.
  Ticker(std::function<double()> pause, Tick tick);
  Ticker(double seconds, Tick tick);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  /// Waits for the thread, except in a forked child, which has none.
  ~Ticker();

  /// Cuts the pause short.
  void wake();

 private:
  struct Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace batchfit
