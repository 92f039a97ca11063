#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

#include "platform/files.hpp"
#include "platform/posix/kernel.hpp"

// Reading /proc and /sys.
namespace batchfit {

/// The number after `key` at the start of a line, as in "MemTotal: 12 kB" or "oom_kill 3".
std::optional<std::int64_t> find_field(std::string_view text, std::string_view key);

/// A host-wide file of /proc, which BATCHFIT_PROCFS_ROOT relocates.
std::filesystem::path procfs_path(std::string_view relative);

std::string process_file(pid_t process, const char* name);

/// The fields of a process's or a thread's stat file, from its state on. None if it is gone.
std::vector<std::string> read_stat_fields(const std::filesystem::path& file);

/// Allocates nothing, so it is safe after a fork.
void for_each_process(void (*visit)(pid_t, void*), void* context);

/// Lists a process's descendants again and again, reading only what is new each time.
class DescendantFinder {
 public:
  struct Member {
    pid_t id;
    pid_t parent;
  };

  explicit DescendantFinder(pid_t ancestor) : ancestor_(ancestor) {}

  /// May include processes that have just ended.
  const std::vector<Member>& find();

 private:
  bool belongs(pid_t process, std::map<pid_t, pid_t>& parents);

  pid_t ancestor_;
  /// The parent of each member, and zero for every other process.
  std::map<pid_t, pid_t> known_;
  std::vector<Member> members_;
  std::string newest_process_;
  int scans_skipped_ = 0;
};

}  // namespace batchfit
