#pragma once

#include <array>
#include <csignal>
#include <string>
#include <vector>

#include "platform/posix/descriptor.hpp"
#include "platform/process.hpp"

// What the ways of starting a command share.
namespace batchfit {

/// Throws std::system_error with errno unless the call `succeeded`.
void check(bool succeeded, const char* call);

struct Channel {
  Descriptor reader;
  Descriptor writer;
};

/// Moves both ends clear of 0 to 2, which are free if batchfit was started with a stream closed.
Channel adopt(const std::array<int, 2>& ends);
Channel make_pipe();
/// Carries messages both ways.
Channel make_line();

/// Ends in a null pointer.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

ExitStatus to_exit_status(int wait_status);

/// Blocks signals in this thread, and drops a SIGPIPE that was raised meanwhile.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals();

  [[nodiscard]] const sigset_t& before() const { return before_; }

 private:
  sigset_t before_{};
};

}  // namespace batchfit
