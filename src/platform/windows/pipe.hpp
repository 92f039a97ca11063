#pragma once

#include <string>
#include <string_view>

#include "platform/windows/win32.hpp"

namespace batchfit {

/// batchfit's end of a pipe to or from a command. No call waits, and `event` says when to call
/// again. An anonymous pipe allows neither, so this is a named one.
class Pipe {
 public:
  enum class Direction { from_command, to_command };

  Pipe() = default;
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { close(); }

  /// Returns the command's end. Throws std::system_error.
  Handle open(Direction direction);
  void close();

  /// What has come, if anything. It is valid until the next call.
  std::string_view read();
  /// Takes from `unsent` what it can begin to write.
  void write(std::string& unsent);

  /// Null while no read or write is under way.
  [[nodiscard]] HANDLE event() const { return is_busy_ ? event_.get() : nullptr; }

 private:
  void note_start(BOOL result);
  /// The bytes that were moved, and zero while it is still under way.
  DWORD finish();

  Handle pipe_;
  Handle event_;
  OVERLAPPED transfer_{};
  std::string buffer_;
  bool is_busy_ = false;
};

}  // namespace batchfit
