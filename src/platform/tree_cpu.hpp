#pragma once

#include <memory>

namespace batchfit {

/// Counts the CPU time of everything that this process has started, ended or not.
class TreeCpu {
 public:
  explicit TreeCpu(bool with_this_process);
  TreeCpu(const TreeCpu&) = delete;
  TreeCpu& operator=(const TreeCpu&) = delete;
  ~TreeCpu();

  /// From an arbitrary start.
  double seconds();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace batchfit
