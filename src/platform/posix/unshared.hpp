#pragma once

#include "platform/posix/descriptor.hpp"

namespace batchfit {

/// While it exists, a forked child finds `descriptor` closed. O_CLOEXEC does nothing about a child
/// that never executes a program, such as a data loader's worker, which would keep a lock or a line
/// open after this process has let go of it or died.
class Unshared {
 public:
  explicit Unshared(Descriptor& descriptor);
  Unshared(const Unshared&) = delete;
  Unshared& operator=(const Unshared&) = delete;
  ~Unshared();

 private:
  Descriptor& descriptor_;
};

}  // namespace batchfit
