#pragma once

#include <string>
#include <vector>

#include "search/context.hpp"

// The words that go with a result.
namespace batchfit {

/// Why `result.batch_size` is the answer, and what set the largest size.
std::string explain(const SearchContext& context, const Result& result);

/// What in the trials should make a user careful with the answer.
std::vector<std::string> find_warnings(const SearchContext& context, const Result& result);

/// Why no size was verified, and what to try.
std::string explain_nothing_fits(const SearchContext& context);

/// Adds those of `warnings` that are not `known` yet.
void add_new(const std::vector<std::string>& warnings, std::vector<std::string>& known);

}  // namespace batchfit
