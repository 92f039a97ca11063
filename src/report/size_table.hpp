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

/// Its failure, that it was skipped, or its part in the answer. May be empty.
std::string remark_on(const SizeSummary& size, const Result& result);

}  // namespace batchfit
