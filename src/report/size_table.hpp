#pragma once

#include <string>
#include <vector>

#include "batchfit/result.hpp"

namespace batchfit {

struct SizeColumn {
  std::string title;
  /// One for each of the result's sizes. Unknown is "-".
  std::vector<std::string> cells;
};

/// The figures of a result's sizes as text, the most telling first. A column that would be all
/// unknown is left out.
std::vector<SizeColumn> size_columns(const Result& result);

/// For each size: its failure, that it was skipped, or its part in the answer. May be empty.
std::vector<std::string> size_remarks(const Result& result);

}  // namespace batchfit
