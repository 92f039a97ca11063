#include "workload/callable_workload.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <utility>

#include "core/quantities.hpp"
#include "core/text.hpp"
#include "platform/host.hpp"
#include "platform/system.hpp"
#include "workload/step_loop.hpp"

namespace batchfit {
namespace {

// Under glibc, twenty training steps have peaked up to a fifth above two.
constexpr Bytes creep_fraction = 5;

// Type names from the compiler are mangled, so the standard ones that matter are spelled out.
const char* type_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_array_new_length*>(&error) != nullptr) {
    return "std::bad_array_new_length";
  }
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "std::bad_alloc";
  if (dynamic_cast<const std::length_error*>(&error) != nullptr) return "std::length_error";
  return "std::exception";
}

}  // namespace

std::vector<ExceptionInfo> describe_cpp_exception(const std::exception_ptr& error) {
  std::vector<ExceptionInfo> chain;
  for (std::exception_ptr link = error; link;) {
    try {
      std::rethrow_exception(std::exchange(link, nullptr));
    } catch (const std::exception& exception) {
      chain.push_back({{type_of(exception)}, exception.what()});
      const auto* nested = dynamic_cast<const std::nested_exception*>(&exception);
      if (nested != nullptr) link = nested->nested_ptr();
    } catch (...) {
      break;
    }
  }
  return chain;
}

CallableWorkload::CallableWorkload(Callable callable, const Options& options)
    : callable_(std::move(callable)),
      options_(options),
      classifier_(options.oom_pattern),
      budget_(options.memory_limit) {}

TrialReport CallableWorkload::run(const TrialRequest& request) {
  TrialReport report;
  if (!reports_own_time_) report.wall_seconds = 0;
  // A trial for timing leaves the heap as it is, so its peak includes what other sizes left there,
  // and goes unread. The first step to grow the heap again after a trim is slow, and is not timed.
  if (request.timing_only) {
    TrialRequest warmed = request;
    if (heap_retains_ && request.batch_size > largest_since_trim_) warmed.warmup_steps = 1;
    largest_since_trim_ = std::max(largest_since_trim_, request.batch_size);
    run_steps(warmed, options_, report, [&] { return run_step(request.batch_size, report); });
    return report;
  }

  trim_heap();
  const Bytes baseline = watch_.reset_peak();
  budget_.refresh(baseline);
  run_steps(request, options_, report, [&] {
    const auto time = run_step(request.batch_size, report);
    read_memory(baseline, report);
    return time;
  });
  // Memory creeps when the heap keeps what steps free, and by no more than it keeps.
  if (report.host && report.outcome == Outcome::ok) {
    report.host->reserve_bytes = std::min(trim_heap(), report.host->peak_bytes / creep_fraction);
    heap_retains_ =
        heap_retains_ || (!reports_own_time_ && report.host->reserve_bytes > 4 * mebibyte);
  }
  largest_since_trim_ = 0;
  if (!report.steps.empty()) budget_.warn_if_short(reports_own_peak_, report);
  return report;
}

std::optional<StepTime> CallableWorkload::run_step(BatchSize size, TrialReport& report) {
  Measurement measurement;
  const double started = now_seconds();
  try {
    measurement = callable_.step(size);
  } catch (...) {
    record_failure(std::current_exception(), report);
    return std::nullopt;
  }
  const StepTime measured{now_seconds() - started, static_cast<double>(size)};
  measurement.validate();
  reports_own_peak_ = reports_own_peak_ || measurement.peak_bytes;
  reports_own_time_ = reports_own_time_ || measurement.seconds;
  if (reports_own_time_) report.wall_seconds.reset();
  return apply_measurement(measurement, measured, report);
}

void CallableWorkload::record_failure(const std::exception_ptr& error, TrialReport& report) {
  const std::vector<ExceptionInfo> chain = callable_.describe(error);
  classifier_.reset();
  classifier_.read_exceptions(chain);
  apply_failure(classifier_.classify(), report);
  report.error = error;
  if (report.message.empty() && !chain.empty()) report.message = one_line(chain.front().message);
  if (report.outcome != Outcome::error && callable_.clean_up) callable_.clean_up(error);
}

void CallableWorkload::read_memory(Bytes baseline, TrialReport& report) {
  // A step that failed reported nothing, and resident memory must not stand in for its own peak.
  const bool unknown_kind = report.outcome != Outcome::ok && !report.device;
  const auto peak = watch_.peak_bytes();
  if (!peak || unknown_kind) return;
  report.host = budget_.reading(*peak, reports_own_peak_);
  report.host->baseline_bytes = baseline;
  report.host->capacity_bytes = budget_.capacity_bytes();
}

}  // namespace batchfit
