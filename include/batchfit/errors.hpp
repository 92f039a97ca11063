#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace batchfit {

/// An option was refused before anything ran. The message names options in `backticks`.
class OptionError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// The workload failed for a reason that is not the batch size, and had no exception to pass on.
class WorkloadError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A result or a report could not be written. What was saved before it is intact.
class SaveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// No temperature can be read, so nothing can be called cool. The message gives the ways out.
class NoSensorError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The machine is over its limit with nothing left to cut.
class TooHotError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// No allowed size was verified.
class NothingFitsError : public std::runtime_error {
 public:
  explicit NothingFitsError(const std::string& message, std::exception_ptr cause = nullptr)
      : std::runtime_error(message), cause_(std::move(cause)) {}

  /// What the last trial threw, or null.
  [[nodiscard]] const std::exception_ptr& cause() const noexcept { return cause_; }

 private:
  std::exception_ptr cause_;
};

}  // namespace batchfit
