#include "run/forecaster.hpp"

#include <algorithm>
#include <utility>

#include "platform/system.hpp"

namespace batchfit {

void Forecaster::offer(Search& search) {
  if (!tracer_ || tried_ || !search.wants_forecast(tracer_->seconds())) return;
  tried_ = true;
  const double started = now_seconds();
  Forecast forecast;
  try {
    forecast = trace(search);
  } catch (const TraceError& error) {
    failure_ = error.what();
  }
  search.use_forecast(std::move(forecast), now_seconds() - started);
}

Forecast Forecaster::trace(const Search& search) const {
  const std::vector<Trial> trials = search.snapshot().trials;
  const auto first_pass = std::ranges::find(trials, Outcome::ok, &Trial::outcome);
  const auto [smaller, larger] =
      sizes_to_trace(grid_, std::max<BatchSize>(2, first_pass->batch_size));
  const AllocationLog first = tracer_->record(smaller);
  return [trace = AllocationTrace(first, tracer_->record(larger))](double size) {
    return trace.peak_bytes(size);
  };
}

void Forecaster::annotate(const Search& search, Result& result) const {
  if (!tracer_) return;
  std::string reason;
  if (!tried_) {
    reason = "a trace would have taken longer than it saved";
  } else if (!failure_.empty()) {
    reason = "the step has no usable trace: " + failure_;
  } else if (!search.forecast_contradiction().empty()) {
    reason = "real trials contradicted the trace: " + search.forecast_contradiction();
  }
  result.workload["method"] = reason.empty() ? "trace" : "trials";
  if (!reason.empty()) result.workload["method_reason"] = reason;
}

}  // namespace batchfit
