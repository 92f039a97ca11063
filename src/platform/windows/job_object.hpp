#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "platform/process.hpp"
#include "platform/windows/win32.hpp"

namespace batchfit {

/// A job object: a command, and every process that it starts, whatever becomes of their parents.
class JobObject {
 public:
  struct Member {
    ProcessId id;
    Handle process;
  };

  /// `limits` are JOB_OBJECT_LIMIT flags. Throws std::system_error.
  static std::shared_ptr<JobObject> create(DWORD limits);
  /// The job of a command that this process has started and still holds.
  static std::shared_ptr<JobObject> of(ProcessId command);
  /// The CPU time of all those that there have been.
  static double total_cpu_seconds();

  explicit JobObject(Handle handle) : handle_(std::move(handle)) {}
  JobObject(const JobObject&) = delete;
  JobObject& operator=(const JobObject&) = delete;
  ~JobObject();

  [[nodiscard]] HANDLE get() const { return handle_.get(); }
  [[nodiscard]] std::vector<ProcessId> ids() const;
  /// Leaves out those that refuse `access`.
  [[nodiscard]] std::vector<Member> open_members(DWORD access) const;
  /// The most memory that its processes have had committed at once. Unset where it is not counted.
  [[nodiscard]] std::optional<Bytes> peak_commit_bytes() const;
  [[nodiscard]] double cpu_seconds() const;
  [[nodiscard]] DWORD ended_count() const;

  /// Set once it has started.
  ProcessId command = 0;

 private:
  [[nodiscard]] JOBOBJECT_BASIC_ACCOUNTING_INFORMATION accounts() const;

  Handle handle_;
};

}  // namespace batchfit
