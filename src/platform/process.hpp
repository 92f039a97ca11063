#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batchfit/types.hpp"

namespace batchfit {

using ProcessId = int;

struct Launch {
  std::vector<std::string> argv;
  /// Added to this process's environment.
  std::map<std::string, std::string> environment = {};
  /// Otherwise the command reads an empty input.
  bool takes_input = false;
};

struct ExitStatus {
  /// As a shell reports it: 128 + N after signal N.
  int code = 0;
  bool killed = false;
  bool bus_error = false;
  /// Such as "exited with code 1".
  std::string description;
  /// From start to exit.
  double seconds = 0;
  /// The peak of the largest single process, as the kernel counted it.
  std::optional<Bytes> largest_peak_bytes;
};

enum class Stream { out, error };
using OutputHandler = std::function<void(Stream, std::string_view)>;

/// A command and everything that it starts, including processes that detach. None of them
/// outlives this object, even if this process is killed, and no other process is ever signalled.
class ProcessTree {
 public:
  /// Throws std::system_error if the program cannot be started.
  explicit ProcessTree(const Launch& launch);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree();

  /// The tree is this process's descendants.
  [[nodiscard]] ProcessId ancestor() const;
  /// Set once the command itself has ended. Its descendants may live on.
  [[nodiscard]] const std::optional<ExitStatus>& exit_status() const;

  /// Queues text for the command's input; `wait` delivers it.
  void send(std::string_view text);
  void close_input();

  /// Returns after output, an exit, an interrupt or `seconds`, whichever is first.
  void wait(double seconds, const OutputHandler& on_output);

  /// Asks every process to end, kills those left after `grace_seconds`, and reads the last output.
  void stop(double grace_seconds, const OutputHandler& on_output);

 private:
  class Handles;
  std::unique_ptr<Handles> handles_;
};

}  // namespace batchfit
