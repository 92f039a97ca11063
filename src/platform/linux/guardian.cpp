#include "platform/linux/guardian.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/linux/procfs.hpp"
#include "platform/linux/spawning.hpp"

namespace batchfit {
namespace {

using News = GuardianMessage::Kind;

// 'pkill -9 -f batchfit' must spare the process that undoes the pause.
void retitle(const char* name, std::size_t room) {
  prctl(PR_SET_NAME, name);
  const std::string_view title = name;
  if (room <= title.size()) return;
  std::fill_n(program_invocation_name, room, '\0');
  std::ranges::copy(title, program_invocation_name);
}

void send_news(int line, const GuardianMessage& message) {
  send(line, &message, sizeof(message), MSG_NOSIGNAL);
}

[[noreturn]] void fail_to_start(int line, int error) {
  send_news(line, {News::cannot_start, error});
  _exit(1);
}

pid_t start_guarded(const GuardianPlan& plan) {
  std::array<int, 2> failure{};
  if (pipe2(failure.data(), O_CLOEXEC) != 0) fail_to_start(plan.line, errno);
  const auto command = static_cast<pid_t>(fork());
  if (command < 0) fail_to_start(plan.line, errno);
  if (command == 0) {
    setpgid(0, plan.group);
    prctl(PR_SET_PDEATHSIG, SIGCONT);  // In case the guardian is killed as well.
    sigprocmask(SIG_SETMASK, plan.signal_mask, nullptr);
    execvp(plan.argv[0], plan.argv);
    const int error = errno;
    [[maybe_unused]] const ssize_t written = write(failure[1], &error, sizeof(error));
    _exit(127);
  }
  close(failure[1]);
  if (int error = 0; read(failure[0], &error, sizeof(error)) > 0) {
    waitpid(command, nullptr, 0);
    fail_to_start(plan.line, error);
  }
  return command;
}

// `command` becomes 0 once it has ended.
void reap(int line, pid_t& command) {
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (ended != command) continue;
    if (WIFSTOPPED(status)) {
      if (WSTOPSIG(status) == SIGTSTP) send_news(line, {News::suspended, 0});
      continue;
    }
    send_news(line, {News::exited, status});
    command = 0;
  }
}

}  // namespace

void signal_descendants(pid_t ancestor, int signal) {
  struct Order {
    pid_t ancestor;
    int signal;
  } order{ancestor, signal};
  for_each_process(
      [](pid_t process, void* context) {
        const auto& [root, number] = *static_cast<const Order*>(context);
        pid_t above = parent_of(process);
        for (int depth = 0; above > 1 && above != root && depth < 1000; ++depth) {
          above = parent_of(above);
        }
        if (above == root) kill(process, number);
      },
      &order);
}

void run_guardian(const GuardianPlan& plan) {
  // In a group of its own it outlives a kill of batchfit's. It also keeps the command's group from
  // being orphaned while stopped, for which the kernel would hang it up.
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  pid_t command = start_guarded(plan);
  close_all_but(plan.line);
  retitle("heat-guardian", plan.title_bytes);
  send_news(plan.line, {News::started, command});

  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  const int children = signalfd(-1, &child_signal, SFD_NONBLOCK);
  for (;;) {
    reap(plan.line, command);
    std::array<pollfd, 2> events{{{children, POLLIN, 0}, {plan.line, POLLIN, 0}}};
    constexpr int retry_ms = 20;
    poll(events.data(), events.size(), children < 0 ? retry_ms : -1);
    signalfd_siginfo info{};
    [[maybe_unused]] const ssize_t drained = read(children, &info, sizeof(info));
    if (events[1].revents == 0) continue;
    int signal = 0;
    if (recv(plan.line, &signal, sizeof(signal), 0) <= 0) break;
    if (command != 0) kill(command, signal);
  }
  // Twice, since a process whose parent ends during one pass can be missed.
  signal_descendants(getpid(), SIGCONT);
  signal_descendants(getpid(), SIGCONT);
  _exit(0);
}

void run_witness(int line, std::size_t title_bytes) {
  close_all_but(line);
  retitle("signal-witness", title_bytes);
  for (int signal = 0; recv(line, &signal, sizeof(signal), 0) > 0;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, signal);
    const timespec moment{.tv_sec = 0, .tv_nsec = 10'000'000};
    const bool got_it = sigtimedwait(&asked, nullptr, &moment) == signal;
    send(line, &got_it, sizeof(got_it), MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace batchfit
