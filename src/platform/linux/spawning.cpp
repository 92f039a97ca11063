#include "platform/linux/spawning.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <system_error>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/formatted.hpp"

namespace batchfit {

void check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

Channel adopt(const std::array<int, 2>& ends) {
  const Channel original{Descriptor(ends[0]), Descriptor(ends[1])};
  Channel moved{Descriptor(fcntl(ends[0], F_DUPFD_CLOEXEC, 3)),
                Descriptor(fcntl(ends[1], F_DUPFD_CLOEXEC, 3))};
  check(moved.reader.is_open() && moved.writer.is_open(), "fcntl");
  return moved;
}

Channel make_line() {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
  return adopt(ends);
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

ExitStatus to_exit_status(int wait_status) {
  constexpr int signal_base = 128;
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  ExitStatus status;
  status.code = signal != 0 ? signal_base + signal : WEXITSTATUS(wait_status);
  status.killed = status.code == signal_base + SIGKILL;
  status.bus_error = status.code == signal_base + SIGBUS;
  status.description = signal != 0
                           ? formatted("was ended by signal {} ({})", signal, strsignal(signal))
                           : formatted("exited with code {}", status.code);
  return status;
}

int to_milliseconds(double seconds) {
  return static_cast<int>(std::ceil(std::clamp(seconds, 0.0, 1.0) * 1000));
}

void close_all_but(int kept) {
  const auto close_span = [](unsigned first, unsigned last) {
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, last, 0) == 0) return;
#endif
    constexpr unsigned highest_likely = 4095;
    for (unsigned number = first; number <= std::min(last, highest_likely); ++number) {
      close(static_cast<int>(number));
    }
  };
  close_span(0, static_cast<unsigned>(kept) - 1);
  close_span(static_cast<unsigned>(kept) + 1, ~0U);
}

BlockedSignals::BlockedSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

BlockedSignals::~BlockedSignals() {
  const int error = errno;
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  const timespec at_once{};
  sigtimedwait(&broken_pipe, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  errno = error;
}

}  // namespace batchfit
