#pragma once

#include <string>
#include <vector>

#include "report/result_charts.hpp"

namespace batchfit {

/// The report with its styles, to go inside another page such as a notebook. It has no script.
std::string render_html_fragment(const Result& result);

/// A whole page with several results on each chart.
std::string render_html_comparison(std::vector<NamedResult> results);

}  // namespace batchfit
