#pragma once

#include <functional>
#include <optional>

#include "batchfit/options.hpp"
#include "batchfit/search.hpp"
#include "core/failure.hpp"
#include "search/rank_reports.hpp"
#include "telemetry/monitor.hpp"

namespace batchfit {

/// Runs the steps of one trial into `report`, and stops early once the verdict is certain.
/// `step` returns nothing if it failed, and keeps the report's outcome and memory up to date.
/// While `report.wall_seconds` is set, very short steps are repeated to get a usable timing.
/// A step after which `was_warming` holds is warm-up too, up to a bound.
/// `goes_on`, if given, has the last word on each step, for ranks that take theirs together.
void run_steps(const TrialRequest& request, const Options& options, Monitor& monitor,
               TrialReport& report, const std::function<std::optional<StepTime>()>& step,
               const std::function<bool()>& was_warming = {},
               const std::function<bool(Wish)>& goes_on = {});

/// Fills in a step's figures, and the report's peak, from those that the workload gave.
StepTime apply_measurement(const Measurement& measurement, StepTime measured, TrialReport& report);

void apply_failure(const Failure& failure, TrialReport& report);

}  // namespace batchfit
