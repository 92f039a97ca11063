#include "platform/tree_pause.hpp"

#include <cerrno>
#include <csignal>
#include <ranges>
#include <set>

#include "platform/linux/procfs.hpp"

namespace batchfit {
namespace {

bool is_stopped_or_gone(pid_t process) {
  const std::string stat = read_kernel_file("/proc/" + std::to_string(process) + "/stat");
  const auto name_end = stat.rfind(") ");
  return name_end == std::string::npos || stat[name_end + 2] == 'T';
}

}  // namespace

struct TreePause::State {
  // Parents go first, and come back last, so that no shell sees its child stop.
  bool stop_new_members(std::set<pid_t>& seen) {
    const std::vector<DescendantFinder::Member>& members = finder.find();
    std::set<pid_t> waiting;
    for (const auto& member : members) {
      if (seen.insert(member.id).second) waiting.insert(member.id);
    }
    const bool any = !waiting.empty();
    for (std::size_t before = 0; before != waiting.size();) {
      before = waiting.size();
      for (const auto& member : members) {
        if (!waiting.contains(member.parent) && waiting.erase(member.id) > 0) stop(member.id);
      }
    }
    return any;
  }

  void stop(pid_t process) {
    if (is_stopped_or_gone(process)) return;
    if (kill(process, SIGSTOP) == 0) {
      stopped.push_back(process);
    } else if (errno == EPERM) {
      refused = true;
    }
  }

  DescendantFinder finder;
  std::vector<pid_t> stopped = {};
  bool paused = false;
  bool refused = false;
};

TreePause::TreePause(ProcessId ancestor) : state_(new State{DescendantFinder(ancestor)}) {}

TreePause::~TreePause() { resume(); }

void TreePause::pause() {
  state_->paused = true;
  // A process can start another just before it stops.
  constexpr int most_rounds = 8;
  std::set<pid_t> seen;
  for (int round = 0; round < most_rounds && state_->stop_new_members(seen);) ++round;
}

void TreePause::resume() {
  for (const pid_t process : std::views::reverse(state_->stopped)) kill(process, SIGCONT);
  state_->stopped.clear();
  state_->paused = false;
}

bool TreePause::is_paused() const { return state_->paused; }
bool TreePause::was_refused() const { return state_->refused; }

}  // namespace batchfit
