#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/process.hpp"

namespace batchfit {

/// A command that runs as if the shell had started it: with this process's streams, terminal and
/// signals. If this process dies, in whatever way, the command's whole tree is continued and lives
/// on. It takes over the signals of the process, so there can be only one.
class ForegroundCommand {
 public:
  /// Throws std::system_error if the program cannot be started.
  explicit ForegroundCommand(const std::vector<std::string>& argv);
  ForegroundCommand(const ForegroundCommand&) = delete;
  ForegroundCommand& operator=(const ForegroundCommand&) = delete;
  ~ForegroundCommand();

  /// These two return after `seconds`, or when the command has ended. They throw
  /// std::runtime_error if it can no longer be followed.
  void run_for(double seconds);
  void pause_for(double seconds);

  [[nodiscard]] const std::optional<ExitStatus>& exit_status() const;
  /// If Ctrl-C ended the command, it ends this process too: only then does a shell leave its loop.
  void share_interrupt() const;
  /// Whether one of its processes belongs to another user, and so runs through the pauses.
  [[nodiscard]] bool has_escaped() const;

 private:
  class Handles;
  std::unique_ptr<Handles> handles_;
};

}  // namespace batchfit
