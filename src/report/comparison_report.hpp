#pragma once

#include <string>

#include "analysis/comparison.hpp"
#include "report/style.hpp"

namespace batchfit {

/// A table, the verdict and the notes. `unit` is what the items are.
std::string render_changes(const Comparison& comparison, const std::string& unit,
                           const Style& style);
std::string render_changes_as_markdown(const Comparison& comparison, const std::string& unit);

}  // namespace batchfit
