#pragma once

#include <exception>
#include <functional>

#include "batchfit/result.hpp"
#include "batchfit/search.hpp"

namespace batchfit {

/// Something that can run a trial.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  /// Called once, before any trial.
  virtual WarmUp prepare() = 0;
  virtual TrialReport run(const TrialRequest& request) = 0;
  /// Adds what only the workload knows.
  virtual void annotate(Result& /*result*/) const {}
};

/// Called many times a second while a workload waits, with the memory that it holds.
using Heartbeat = std::function<void(Bytes)>;

/// The user asked to stop. No process of the workload is left when this is thrown.
class Interrupted : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

}  // namespace batchfit
