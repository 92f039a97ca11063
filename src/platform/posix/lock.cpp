#include "platform/lock.hpp"

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include "platform/posix/descriptor.hpp"
#include "platform/posix/kernel.hpp"
#include "platform/system.hpp"

// Record locks and not flock, which a forked data loader would keep after its parent was killed.
namespace batchfit {
namespace {

namespace fs = std::filesystem;

bool is_still_at(const fs::path& path, const Descriptor& file) {
  struct stat named{};
  struct stat opened{};
  return stat(path.c_str(), &named) == 0 && fstat(file.get(), &opened) == 0 &&
         named.st_ino == opened.st_ino;
}

// A holder also locks a byte of the folder, which still tells of it if its file is deleted. That
// cannot replace the file: a folder takes only shared locks, and loses them when any of this
// process's descriptors of it is closed.
struct flock mark_of(const std::string& name, short type) {
  std::uint32_t hash = 0;
  for (const char letter : name) hash = hash * 131 + static_cast<unsigned char>(letter);
  struct flock mark{};
  mark.l_type = type;
  mark.l_start = static_cast<off_t>(hash / 2);
  mark.l_len = 1;
  return mark;
}

std::optional<pid_t> holder_of(const Descriptor& file, struct flock range) {
  if (fcntl(file.get(), F_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  return range.l_pid;
}

// Removed while it is still locked, so that such files do not pile up.
struct LockFile {
  LockFile(fs::path name, Descriptor locked, Descriptor marked)
      : path(std::move(name)), file(std::move(locked)), folder(std::move(marked)) {}
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile() {
    if (getpid() == owner && is_still_at(path, file)) unlink(path.c_str());
  }

  fs::path path;
  Descriptor file;
  Descriptor folder;
  pid_t owner = getpid();
};

// Every user has to be able to open it.
Descriptor open_lock_file(const fs::path& path) {
  constexpr mode_t for_everyone = 0666;
  for (;;) {
    Descriptor created(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, for_everyone));
    if (created.is_open()) fchmod(created.get(), for_everyone);
    if (created.is_open() || errno != EEXIST) return created;
    Descriptor found(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
    if (found.is_open() || errno != ENOENT) return found;
  }
}

bool is_ancestor(pid_t process) {
  pid_t above = getppid();
  while (above > 1 && above != process) above = parent_of(above);
  return process > 0 && above == process;
}

}  // namespace

std::shared_ptr<void> take_process_lock(const std::string& name, const LockWait& wait) {
  // Not TMPDIR, which a scheduler sets apart for each job.
  std::error_code ignored;
  const fs::path folder =
      fs::absolute(environment_variable("BATCHFIT_LOCK_DIR").value_or("/tmp"), ignored);
  fs::create_directories(folder, ignored);
  const fs::path path = folder / ("batchfit-" + name + ".lock");
  Descriptor marks(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  for (;;) {
    std::optional<pid_t> holder = holder_of(marks, mark_of(name, F_WRLCK));
    if (!holder) {
      Descriptor file = open_lock_file(path);
      struct flock whole{};
      whole.l_type = F_WRLCK;
      if (fcntl(file.get(), F_SETLK, &whole) == 0) {
        if (!is_still_at(path, file)) continue;
        struct flock mark = mark_of(name, F_RDLCK);
        fcntl(marks.get(), F_SETLK, &mark);
        return std::make_shared<LockFile>(path, std::move(file), std::move(marks));
      }
      if (errno != EACCES && errno != EAGAIN) return nullptr;
      holder = holder_of(file, whole);
    }
    if (is_ancestor(holder.value_or(0))) return nullptr;
    wait(holder.value_or(0));
  }
}

}  // namespace batchfit
