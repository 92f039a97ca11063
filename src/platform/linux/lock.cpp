#include "platform/lock.hpp"

#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>

#include <fcntl.h>
#include <sys/stat.h>

#include "platform/linux/descriptor.hpp"
#include "platform/linux/procfs.hpp"
#include "platform/system.hpp"

// Record locks and not flock, which a forked data loader would keep after its parent was killed.
// They belong to the process, so its threads take turns through a table.
namespace batchfit {
namespace {

namespace fs = std::filesystem;

struct Holder {
  pid_t process;
  std::thread::id thread;
};

struct Table {
  std::mutex mutex;
  std::map<std::string, Holder> holders;
};

Table& table() {
  static Table shared;
  return shared;
}

struct Held {
  explicit Held(std::string lock_name) : name(std::move(lock_name)) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    file.close();
    const std::scoped_lock lock(table().mutex);
    table().holders.erase(name);
  }

  std::string name;
  Descriptor file;
};

// Not TMPDIR, which a scheduler sets apart for each job. Every user has to be able to open it.
Descriptor open_lock_file(const std::string& name) {
  constexpr mode_t for_everyone = 0666;
  const fs::path folder = environment_variable("BATCHFIT_LOCK_DIR").value_or("/tmp");
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const fs::path path = folder / ("batchfit-" + name + ".lock");
  Descriptor created(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, for_everyone));
  if (!created.is_open()) return Descriptor(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  fchmod(created.get(), for_everyone);
  return created;
}

bool is_ancestor(pid_t process) {
  pid_t above = getppid();
  while (above > 1 && above != process) above = parent_of(above);
  return process > 0 && above == process;
}

}  // namespace

std::shared_ptr<void> take_lock(const std::string& name,
                                const std::function<void(std::int64_t)>& wait) {
  const Holder self{getpid(), std::this_thread::get_id()};
  for (;; wait(self.process)) {
    const std::scoped_lock lock(table().mutex);
    const auto [entry, is_free] = table().holders.try_emplace(name, self);
    if (is_free) break;
    if (entry->second.thread == self.thread || entry->second.process != self.process)
      return nullptr;
  }

  auto held = std::make_shared<Held>(name);
  held->file = open_lock_file(name);
  for (;;) {
    struct flock whole{};
    whole.l_type = F_WRLCK;
    if (fcntl(held->file.get(), F_SETLK, &whole) == 0 || (errno != EACCES && errno != EAGAIN))
      break;
    if (fcntl(held->file.get(), F_GETLK, &whole) != 0 || is_ancestor(whole.l_pid)) break;
    if (whole.l_type != F_UNLCK) wait(whole.l_pid);
  }
  return held;
}

}  // namespace batchfit
