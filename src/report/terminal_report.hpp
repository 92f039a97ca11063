#pragma once

#include <string>
#include <string_view>

#include "batchfit/result.hpp"
#include "report/style.hpp"

namespace batchfit {

/// What ran, and a row for each size with its throughput as a bar.
std::string render_trials(const Result& result, const Style& style);
/// Without a line end.
std::string render_warning(std::string_view warning, const Style& style);
std::string render_warnings(const Result& result, const Style& style);
/// The answer, its figures and its reason. Needs an answer.
std::string render_recommendation(const Result& result, const Style& style);

/// All three.
std::string render_report(const Result& result, const Style& style);

}  // namespace batchfit
