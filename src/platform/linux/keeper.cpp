#include "platform/linux/keeper.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/linux/descriptor.hpp"
#include "platform/linux/procfs.hpp"
#include "platform/linux/spawning.hpp"
#include "platform/system.hpp"

namespace batchfit {
namespace {

using Kind = KeeperMessage::Kind;

void report(int line, const KeeperMessage& message) {
  send(line, &message, sizeof(message), MSG_NOSIGNAL);
}

[[noreturn]] void give_up(int line, int error) {
  report(line, {.kind = Kind::cannot_start, .value = error});
  _exit(1);
}

void make_expendable() {
  // If the kernel must kill after all, it should take the trial and not a bystander.
  const Descriptor score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t written = write(score.get(), "1000", 4);
  // A crash at the limit is expected, and its core file would be as large as the limit.
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &core);
}

[[noreturn]] void become_command(const KeeperPlan& plan, int failure_pipe) {
  setpgid(0, 0);
  int target = 0;
  for (const int stream : plan.streams) dup2(stream, target++);
  if (plan.is_trial) make_expendable();

  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    static_cast<void>(std::signal(signal, SIG_DFL));
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  if (plan.folder == nullptr || chdir(plan.folder) == 0) {
    execvpe(plan.program, plan.argv, plan.environment);
  }
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(failure_pipe, &error, sizeof(error));
  _exit(127);
}

pid_t start_command(const KeeperPlan& plan) {
  std::array<int, 2> failure{};
  if (pipe2(failure.data(), O_CLOEXEC) != 0) give_up(plan.line, errno);
  const auto command = static_cast<pid_t>(fork());
  if (command < 0) give_up(plan.line, errno);
  if (command == 0) become_command(plan, failure[1]);
  close(failure[1]);
  if (int error = 0; read(failure[0], &error, sizeof(error)) > 0) {
    waitpid(command, nullptr, 0);
    give_up(plan.line, error);
  }
  return command;
}

// Only direct children are signalled, since their ids cannot be reused before they are reaped.
// Their own children then become direct, for the next round.
void kill_children() {
  for_each_process(
      [](pid_t process, void* /*context*/) {
        if (parent_of(process) == getpid()) kill(process, SIGKILL);
      },
      nullptr);
}

}  // namespace

void run_keeper(const KeeperPlan& plan) {
  setsid();  // The terminal's signals go to batchfit alone, which ends the tree in order.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "trial-keeper");
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));

  const double started = now_seconds();
  pid_t command = start_command(plan);
  close_all_but(plan.line);
  report(plan.line, {.kind = Kind::started});

  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  const int children = signalfd(-1, &child_signal, SFD_NONBLOCK);
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  long largest_kib = 0;

  for (bool dismissed = false;;) {
    int status = 0;
    rusage usage{};
    const pid_t ended = wait4(-1, &status, WNOHANG, &usage);
    if (ended < 0) _exit(0);
    if (ended > 0) {
      if (usage.ru_maxrss > own.ru_maxrss) largest_kib = std::max(largest_kib, usage.ru_maxrss);
      if (ended != command) continue;
      report(plan.line, {Kind::exited, status, now_seconds() - started, largest_kib});
      command = 0;
      continue;
    }

    if (dismissed) {
      if (command != 0) kill(-command, SIGKILL);
      kill_children();
    }
    std::array<pollfd, 2> events{{{children, POLLIN, 0}, {dismissed ? -1 : plan.line, POLLIN, 0}}};
    constexpr int retry_ms = 20;
    poll(events.data(), events.size(), dismissed || children < 0 ? retry_ms : -1);
    dismissed = dismissed || events[1].revents != 0;
    signalfd_siginfo info{};
    [[maybe_unused]] const ssize_t drained = read(children, &info, sizeof(info));
  }
}

}  // namespace batchfit
