#include "platform/posix/unshared.hpp"

#include <mutex>
#include <set>

#include <pthread.h>

namespace batchfit {
namespace {

struct UnsharedDescriptors {
  std::mutex mutex;
  std::set<Descriptor*> all;
};

// Never destroyed, since a thread may still fork when the process exits.
UnsharedDescriptors& unshared() {
  static auto* const descriptors = new UnsharedDescriptors;
  return *descriptors;
}

void close_unshared() {
  for (Descriptor* descriptor : unshared().all) descriptor->close();
  unshared().mutex.unlock();
}

}  // namespace

Unshared::Unshared(Descriptor& descriptor) : descriptor_(descriptor) {
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { unshared().mutex.lock(); }, [] { unshared().mutex.unlock(); }, close_unshared);
  const std::scoped_lock lock(unshared().mutex);
  unshared().all.insert(&descriptor_);
}

Unshared::~Unshared() {
  const std::scoped_lock lock(unshared().mutex);
  unshared().all.erase(&descriptor_);
}

}  // namespace batchfit
