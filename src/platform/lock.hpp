#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace batchfit {

using LockWait = std::function<void(std::int64_t)>;

/// Takes the machine-wide lock called `name`, which ends with the result, or with this process.
///
/// While another process or thread has it, `wait` is called again and again with the holder's
/// process id, or 0 if that is unknown. It is to sleep a little, and may throw. A lock that this
/// thread or one of this process's ancestors holds is not waited for, and neither is one whose file
/// cannot be opened. The files are in /tmp, or in BATCHFIT_LOCK_DIR; Windows needs none.
std::shared_ptr<void> take_lock(const std::string& name, const LockWait& wait);

/// The system's part of that, which tells processes apart but not threads.
std::shared_ptr<void> take_process_lock(const std::string& name, const LockWait& wait);

}  // namespace batchfit
