#include "platform/tree_cpu.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "platform/windows/job_object.hpp"
#include "platform/windows/processes.hpp"

namespace batchfit {

struct TreeCpu::State {
  // A function that runs in this process starts its helpers in no job of batchfit's. Windows
  // adds no child's time to its parent's, so each is remembered.
  double own_seconds() {
    for (const ListedProcess& member : descendants.find()) {
      double& seconds = used[{member.id, member.started}];
      seconds = std::max(seconds, cpu_seconds_of(open_to_ask(member.id).get()));
    }
    double total = cpu_seconds_of(GetCurrentProcess());
    for (const auto& [process, seconds] : used) total += seconds;
    return total;
  }

  bool with_this_process;
  OwnDescendants descendants = {};
  std::map<std::pair<ProcessId, std::int64_t>, double> used = {};
};

TreeCpu::TreeCpu(bool with_this_process) : state_(new State{with_this_process}) {}
TreeCpu::~TreeCpu() = default;

double TreeCpu::seconds() {
  return state_->with_this_process ? state_->own_seconds() : JobObject::total_cpu_seconds();
}

}  // namespace batchfit
