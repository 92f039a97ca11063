#include "platform/lock.hpp"

#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "platform/forks.hpp"
#include "platform/system.hpp"

// The system's locks belong to a process, so its threads take turns through a table.
namespace batchfit {
namespace {

struct Holder {
  std::int64_t process;
  std::thread::id thread;
};

struct Table {
  ForkSafeMutex mutex;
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
    among_processes.reset();
    const std::scoped_lock lock(table().mutex);
    table().holders.erase(name);
  }

  std::string name;
  std::shared_ptr<void> among_processes;
};

}  // namespace

std::shared_ptr<void> take_lock(const std::string& name, const LockWait& wait) {
  const Holder self{own_process_id(), std::this_thread::get_id()};
  for (;; wait(self.process)) {
    const std::scoped_lock lock(table().mutex);
    const auto [entry, is_free] = table().holders.try_emplace(name, self);
    if (is_free) break;
    if (entry->second.thread == self.thread || entry->second.process != self.process)
      return nullptr;
  }

  auto held = std::make_shared<Held>(name);
  held->among_processes = take_process_lock(name, wait);
  return held;
}

}  // namespace batchfit
