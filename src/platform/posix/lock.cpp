#include "platform/lock.hpp"

#include <cerrno>
#include <filesystem>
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

// Removed while it is still locked, so that such files do not pile up.
struct LockFile {
  LockFile(fs::path name, Descriptor locked) : path(std::move(name)), file(std::move(locked)) {}
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile() {
    if (getpid() == owner) unlink(path.c_str());
  }

  fs::path path;
  Descriptor file;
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

bool is_still_at(const fs::path& path, const Descriptor& file) {
  struct stat named{};
  struct stat opened{};
  return stat(path.c_str(), &named) == 0 && fstat(file.get(), &opened) == 0 &&
         named.st_ino == opened.st_ino;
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
  for (;;) {
    Descriptor file = open_lock_file(path);
    struct flock whole{};
    whole.l_type = F_WRLCK;
    if (fcntl(file.get(), F_SETLK, &whole) == 0) {
      if (is_still_at(path, file)) return std::make_shared<LockFile>(path, std::move(file));
      continue;
    }
    if (errno != EACCES && errno != EAGAIN) return nullptr;
    if (fcntl(file.get(), F_GETLK, &whole) != 0 || is_ancestor(whole.l_pid)) return nullptr;
    if (whole.l_type != F_UNLCK) wait(whole.l_pid);
  }
}

}  // namespace batchfit
