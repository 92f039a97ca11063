#pragma once

#include "batchfit/options.hpp"
#include "batchfit/result.hpp"

namespace batchfit {

/// From `result.sizes`, fills in a sweep's answer, its figures, its limit and its findings.
void conclude_sweep(Result& result, double tolerance = Options{}.tolerance,
                    Objective objective = Objective::throughput);

/// A result of `max` or `tune` with the rows and the findings that a report shows. Its answer
/// stands, and a sweep's result comes back as it is.
Result with_diagnosis(Result result);

}  // namespace batchfit
