#pragma once

#include <memory>

#include "platform/process.hpp"

namespace batchfit {

/// Stops and continues all the descendants of a process. They go on when this is destroyed.
/// A pause must end on the thread that began it.
class TreePause {
 public:
  explicit TreePause(ProcessId ancestor);
  TreePause(const TreePause&) = delete;
  TreePause& operator=(const TreePause&) = delete;
  ~TreePause();

  void pause();
  /// A process that someone else had stopped stays stopped.
  void resume();
  /// To be called now and then after `resume`. Programs such as su stop themselves on
  /// hearing that their child was stopped, and this continues them.
  void settle();
  [[nodiscard]] bool is_paused() const;
  /// Whether a process could not be stopped, as one under sudo cannot.
  [[nodiscard]] bool was_refused() const;

 private:
  // A process can start another just before it stops, so a pause looks again.
  static constexpr int most_rounds = 8;
  /// For how long after a pause `settle` takes a stop for its echo.
  static constexpr double echo_seconds = 2;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace batchfit
