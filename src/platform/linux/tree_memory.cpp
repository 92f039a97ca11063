#include <algorithm>
#include <map>
#include <string>

#include <fcntl.h>
#include <unistd.h>

#include "core/quantities.hpp"
#include "platform/linux/procfs.hpp"
#include "platform/memory_follower.hpp"
#include "platform/posix/descriptor.hpp"
#include "platform/system.hpp"

namespace batchfit {
namespace {

// Cheap to read, but a shared page is in the figures of every process that maps it.
struct Status {
  Bytes resident = 0;
  Bytes high_water = 0;
  Bytes anonymous = 0;
  Bytes from_files = 0;
  Bytes address_space = 0;
};

std::optional<Status> read_status(pid_t process) {
  const std::string text = read_kernel_file(process_file(process, "status"));
  const auto resident = find_field(text, "VmRSS");
  if (!resident) return std::nullopt;
  const auto field = [&](std::string_view key) {
    return find_field(text, key).value_or(*resident) * kibibyte;
  };
  return Status{*resident * kibibyte, field("VmHWM"), field("RssAnon"), field("RssFile"),
                field("VmSize")};
}

std::int64_t read_minor_faults(pid_t process) {
  const auto fields = read_stat_fields(process_file(process, "stat"));
  return fields.size() > 7 ? parse_integer(fields[7]).value_or(0) : 0;
}

struct Process {
  Status now = {};
  /// How far above `now` it has been since the last sample.
  Bytes spike = 0;
  /// Its share of the pages it maps, and its anonymous memory when that was read.
  Bytes share = 0;
  Bytes anonymous_at_share = 0;

  // Anonymous memory gained since is private, so it counts in full.
  [[nodiscard]] Bytes counted() const {
    return std::clamp<Bytes>(share + now.anonymous - anonymous_at_share, 0, now.resident);
  }
};

class ProcfsFollower : public MemoryFollower {
 public:
  ProcfsFollower(pid_t root, bool with_root) : root_(root), with_root_(with_root), finder_(root) {}

  void sample() override { read(false); }

  void read(bool exact) {
    const double started = now_seconds();
    const bool changed = read_statuses();
    status_seconds = now_seconds() - started;

    if (processes_.size() > 1 && (exact || is_walk_due(changed))) {
      record_peak();  // What is held now may be freed before the walk ends.
      read_shares();
    }
    if (processes_.size() == 1) {
      Process& only = processes_.begin()->second;
      only.share = only.now.resident;
      only.anonymous_at_share = only.now.anonymous;
    }
    record_peak();
    // One process has an exact high-water mark, so only several need watching as they move.
    if (exact || changed ||
        (processes_.size() > 1 && std::abs(current - settled_) > settled_ / 50)) {
      settled_at = started;
      settled_ = current;
    }
  }

  void reset_peak() override {
    std::vector<pid_t> owned{root_};
    if (!with_root_) {
      owned.clear();
      for (const auto& member : finder_.find()) owned.push_back(member.id);
    }
    // If this is refused, a high-water mark still counts whenever it rises.
    for (const pid_t process : owned) {
      const Descriptor file(
          open(process_file(process, "clear_refs").c_str(), O_WRONLY | O_CLOEXEC));
      [[maybe_unused]] const ssize_t written = write(file.get(), "5", 1);
    }
    read(true);
    peak = processes_.empty() ? std::nullopt : std::optional(current);
  }

  void note_final_peak(Bytes largest) override {
    if (largest > highest_mark_) peak = std::max(peak.value_or(0), beside_highest_ + largest);
  }

 private:
  // Returns whether the set of processes changed.
  bool read_statuses() {
    std::vector<DescendantFinder::Member> members = finder_.find();
    if (with_root_) members.push_back({root_, 0});
    std::map<pid_t, Process> found;
    bool changed = false;
    for (const auto& [id, parent] : members) {
      const auto status = read_status(id);
      if (!status) continue;
      const auto known = processes_.find(id);
      const bool is_new = known == processes_.end();
      if (is_new && borrows_memory(*status, parent)) continue;
      Process process = is_new ? Process{.anonymous_at_share = status->anonymous} : known->second;
      process.spike =
          status->high_water != process.now.high_water ? status->high_water - status->resident : 0;
      process.now = *status;
      found.emplace(id, process);
      changed = changed || is_new;
    }
    changed = changed || found.size() != processes_.size();
    processes_ = std::move(found);
    return changed;
  }

  // Between vfork and exec a child has no memory of its own, and shows its parent's figures.
  // A forked child differs, since it does not inherit the resident pages of files.
  static bool borrows_memory(const Status& child, pid_t parent) {
    const auto status = parent != 0 ? read_status(parent) : std::nullopt;
    return status && status->address_space == child.address_space &&
           status->from_files == child.from_files;
  }

  // Shares take a walk over every page, so a quiet tree gets ever less time for them. It
  // gets half while processes come and go or the walks find growth, and a fifth while pages are
  // mapped or copied on write, which the cheap figures do not show.
  bool is_walk_due(bool changed) {
    if (changed) rest_factor_ = 1;
    const double rested = now_seconds() - walked_at_;
    if (rested >= rest_factor_ * walk_seconds_) return true;
    constexpr double busy_rest_factor = 4;
    if (rested < busy_rest_factor * walk_seconds_) return false;
    const Bytes mapped = resident_sum() - total() - shared_at_walk_;
    const Bytes faulted = (fault_count() - faults_at_walk_) * sysconf(_SC_PAGESIZE);
    return std::max(mapped, std::min(faulted, shared_at_walk_)) > total() / 20;
  }

  [[nodiscard]] std::int64_t fault_count() const {
    std::int64_t count = 0;
    for (const auto& [id, process] : processes_) count += read_minor_faults(id);
    return count;
  }

  void read_shares() {
    const double started = now_seconds();
    const Bytes estimate = total();
    faults_at_walk_ = fault_count();
    for (auto& [id, process] : processes_) {
      // Both figures come from the one walk, so what changes while it lasts is still counted.
      const std::string walk = read_kernel_file(process_file(id, "smaps_rollup"));
      const auto share = find_field(walk, "Pss");
      const auto anonymous = find_field(walk, "Anonymous");
      process.share = share ? *share * kibibyte : process.now.resident;
      process.anonymous_at_share = anonymous ? *anonymous * kibibyte : process.now.anonymous;
    }
    // A process that ended during the walk has left its share to those that were read after it.
    for (auto& [id, process] : processes_) {
      const Status after = read_status(id).value_or(Status{});
      process.now.resident = after.resident;
      process.now.anonymous = after.anonymous;
      process.spike =
          std::min(process.spike, std::max<Bytes>(0, process.now.high_water - after.resident));
    }
    shared_at_walk_ = resident_sum() - total();
    rest_factor_ = total() - estimate > estimate / 100 ? 1 : std::min(rest_factor_ * 1.5, 2000.0);
    walked_at_ = now_seconds();
    walk_seconds_ = walked_at_ - started;
  }

  [[nodiscard]] Bytes resident_sum() const {
    Bytes sum = 0;
    for (const auto& [id, process] : processes_) sum += process.now.resident;
    return sum;
  }

  // Shares leave out libraries that strangers map too, so the largest process is a floor.
  [[nodiscard]] Bytes total() const {
    Bytes sum = 0;
    Bytes largest = 0;
    for (const auto& [id, process] : processes_) {
      sum += process.counted();
      largest = std::max(largest, process.now.resident);
    }
    return std::max(sum, largest);
  }

  void record_peak() {
    current = total();
    if (processes_.empty()) return;
    Bytes spikes = 0;
    for (const auto& [id, process] : processes_) {
      spikes += process.spike;
      if (process.now.high_water <= highest_mark_) continue;
      highest_mark_ = process.now.high_water;
      beside_highest_ = current - process.now.resident;
    }
    peak = std::max(peak.value_or(0), current + spikes);
  }

  pid_t root_;
  bool with_root_;
  DescendantFinder finder_;
  std::map<pid_t, Process> processes_;
  /// The highest mark of any one process, and what the others held at the time.
  Bytes highest_mark_ = 0;
  Bytes beside_highest_ = 0;
  Bytes settled_ = 0;
  Bytes shared_at_walk_ = 0;
  std::int64_t faults_at_walk_ = 0;
  double rest_factor_ = 1;
  double walked_at_ = 0;
  double walk_seconds_ = 0;
};

}  // namespace

std::unique_ptr<MemoryFollower> follow_descendants(ProcessId ancestor) {
  return std::make_unique<ProcfsFollower>(ancestor, false);
}

std::unique_ptr<MemoryFollower> follow_this_process() {
  return std::make_unique<ProcfsFollower>(getpid(), true);
}

}  // namespace batchfit
