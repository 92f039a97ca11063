#include "platform/posix/keeper.hpp"

#include <algorithm>
#include <csignal>

#include <sys/resource.h>

#include "platform/posix/helper_process.hpp"
#include "platform/system.hpp"

namespace batchfit {
namespace {

// A crash at the limit is expected, and its core file would be as large as the limit.
void forgo_core_file() {
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &core);
}

void become_command(const KeeperPlan& plan) {
  setpgid(0, 0);
  int target = 0;
  for (const int stream : plan.streams) dup2(stream, target++);
  if (plan.is_trial) {
    offer_to_oom_killer();
    forgo_core_file();
  }

  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    static_cast<void>(std::signal(signal, SIG_DFL));
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  environment_entries() = plan.environment;
  if (plan.folder == nullptr || chdir(plan.folder) == 0) execvp(plan.program, plan.argv);
}

}  // namespace

void run_keeper(const KeeperPlan& plan) {
  using Kind = KeeperMessage::Kind;
  setsid();  // The terminal's signals go to batchfit alone, which ends the tree in order.
  keep_orphans();
  retitle("trial-keeper");
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));

  const double started = now_seconds();
  pid_t command = fork_and_execute([&] { become_command(plan); });
  if (command < 0) {
    send_message(plan.line, KeeperMessage{.kind = Kind::cannot_start, .value = errno});
    _exit(1);
  }
  close_all_but(plan.line);
  send_message(plan.line, KeeperMessage{.kind = Kind::started});

  const ChildWatch children;
  Bytes largest = 0;
  for (bool dismissed = false;;) {
    const EndedChild ended = reap_child();
    if (ended.id > 0) {
      largest = std::max(largest, ended.peak_bytes);
      if (ended.id != command) continue;
      send_message(plan.line,
                   KeeperMessage{Kind::exited, ended.status, now_seconds() - started, largest});
      command = 0;
      continue;
    }
    if (!look_for_orphans() && ended.id < 0) _exit(0);
    if (!dismissed) {
      dismissed = children.wait(plan.line, orphan_look_ms());
      continue;
    }
    if (command != 0) kill(-command, SIGKILL);
    kill_own_descendants();
    constexpr int retry_ms = 20;
    static_cast<void>(children.wait(-1, retry_ms));
  }
}

}  // namespace batchfit
