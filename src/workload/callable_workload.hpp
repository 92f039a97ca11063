#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <vector>

#include "batchfit/options.hpp"
#include "core/failure.hpp"
#include "telemetry/own_memory_watch.hpp"
#include "workload/memory_budget.hpp"
#include "workload/workload.hpp"

namespace batchfit {

/// A C++ exception and those nested in it.
std::vector<ExceptionInfo> describe_cpp_exception(const std::exception_ptr& error);

/// A step function, and what its language needs around it.
struct Callable {
  std::function<Measurement(BatchSize)> step;
  /// An empty chain means that the exception is no failure of the size, whatever it says.
  std::function<std::vector<ExceptionInfo>(const std::exception_ptr&)> describe =
      describe_cpp_exception;
  /// Frees what a failed step left behind, without destroying its exception.
  std::function<void(const std::exception_ptr&)> clean_up = {};
};

/// Runs steps in this process.
class CallableWorkload final : public Workload {
 public:
  CallableWorkload(Callable callable, const Options& options);

  WarmUp prepare() override { return WarmUp::once_per_size; }
  TrialReport run(const TrialRequest& request) override;

 private:
  std::optional<StepTime> run_step(BatchSize size, TrialReport& report);
  void record_failure(const std::exception_ptr& error, TrialReport& report);
  void read_memory(Bytes baseline, TrialReport& report);

  Callable callable_;
  Options options_;
  FailureClassifier classifier_;
  MemoryBudget budget_;
  OwnMemoryWatch watch_;
  bool reports_own_peak_ = false;
  bool reports_own_time_ = false;
  bool heap_retains_ = false;
  BatchSize largest_since_trim_ = 0;
};

}  // namespace batchfit
