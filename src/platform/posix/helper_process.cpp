#include "platform/posix/helper_process.hpp"

#include <csignal>

#include <fcntl.h>
#include <poll.h>

namespace batchfit {
namespace {

volatile std::sig_atomic_t child_news_pipe = -1;

void note_child(int /*signal*/) {
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(child_news_pipe, "", 1);
  errno = error;
}

}  // namespace

ChildWatch::ChildWatch() {
  if (pipe(ends_.data()) != 0) return;
  for (const int end : ends_) fcntl(end, F_SETFL, O_NONBLOCK);
  child_news_pipe = ends_[1];
  struct sigaction action{};
  action.sa_handler = note_child;
  action.sa_flags = SA_RESTART;
  sigaction(SIGCHLD, &action, nullptr);
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_UNBLOCK, &child_signal, nullptr);
}

bool ChildWatch::wait(int line, int milliseconds) const {
  constexpr int blind_ms = 20;
  std::array<pollfd, 2> events{{{ends_[0], POLLIN, 0}, {line, POLLIN, 0}}};
  const int ready = poll(events.data(), events.size(), ends_[0] < 0 ? blind_ms : milliseconds);
  std::array<char, 256> news{};
  [[maybe_unused]] const ssize_t drained = read(ends_[0], news.data(), news.size());
  return ready > 0 && events[1].revents != 0;
}

}  // namespace batchfit
