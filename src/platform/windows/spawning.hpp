#pragma once

#include <array>
#include <vector>

#include "platform/process.hpp"
#include "platform/windows/job_object.hpp"

// What the ways of starting a command share.
namespace batchfit {

struct Start {
  /// Its input, output and error streams. Null for none.
  std::array<HANDLE, 3> streams = {};
  /// What else it inherits. It gets no other handle.
  std::vector<HANDLE> passed = {};
  /// It is in this job from its first instruction.
  JobObject* job = nullptr;
  DWORD creation_flags = 0;
};

/// Takes the arguments, environment and folder from `launch`. Throws std::system_error.
Handle start_process(const Launch& launch, const Start& start);

/// A copy that a child can inherit. Closed if `handle` is none.
Handle inheritable(HANDLE handle);

/// Of a process that has ended.
ExitStatus exit_status_of(HANDLE process);

/// The exit codes that batchfit gives to what it ends: those that a POSIX shell would report.
inline constexpr UINT killed_code = 137;
inline constexpr UINT dismissed_code = 143;

}  // namespace batchfit
