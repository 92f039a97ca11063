#pragma once

#include <array>

#include "batchfit/types.hpp"

namespace batchfit {

/// The keeper is a process between batchfit and a command. It adopts the command's orphans, so its
/// descendants are exactly the command's tree, and it kills them all once its line to batchfit
/// closes, for whatever reason. It exits when the tree is empty.
struct KeeperPlan {
  const char* program;
  char* const* argv;
  char** environment;
  /// The command's input, output and error streams.
  std::array<int, 3> streams;
  int line;
  /// Null for the current one.
  const char* folder;
  bool is_trial;
};

/// What the keeper sends down its line.
struct KeeperMessage {
  enum class Kind { started, cannot_start, exited };

  Kind kind = Kind::started;
  /// An errno, or a wait status.
  int value = 0;
  double seconds = 0;
  /// Zero if unknown.
  Bytes largest_peak_bytes = 0;
};

/// To be called right after fork with every signal blocked. The parent may have threads.
[[noreturn]] void run_keeper(const KeeperPlan& plan);

}  // namespace batchfit
