#pragma once

#include <optional>
#include <string>

#include "batchfit/result.hpp"

namespace batchfit {

/// A warning if a command's start-up time decided what `tune` chose. It can when a larger batch
/// also means more work in a run, over which the same start-up is spread.
std::optional<std::string> startup_warning(const Result& result);

}  // namespace batchfit
