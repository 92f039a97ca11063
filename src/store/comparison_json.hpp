#pragma once

#include <string>

#include "analysis/comparison.hpp"

namespace batchfit {

std::string comparison_to_json(const Comparison& comparison);

}  // namespace batchfit
