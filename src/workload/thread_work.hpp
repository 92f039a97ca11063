#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "batchfit/types.hpp"

namespace batchfit {

/// Asked often by a run that can be stopped. `has_rate` says whether it has given its throughput.
using StopTest = std::function<bool(bool has_rate)>;

/// Runs a workload once with that many threads. Unset if it was stopped before it gave a figure.
using ThreadWork = std::function<std::optional<Measurement>(int threads, const StopTest&)>;

/// What the usual thread pools read when they start.
inline constexpr std::array thread_variables{
    "OMP_NUM_THREADS",     "MKL_NUM_THREADS",   "OPENBLAS_NUM_THREADS",  "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"};

/// A command that gets the count in place of {threads}, in BATCHFIT_THREADS and in the
/// `thread_variables`. Throws OptionError; a run throws WorkloadError if the command fails.
ThreadWork command_work(const std::vector<std::string>& argv,
                        const std::optional<std::string>& rate_regex);

}  // namespace batchfit
