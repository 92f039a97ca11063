#pragma once

#include "search/rank_reports.hpp"
#include "store/json.hpp"

// What the ranks of one search tell each other. It is never stored, so it has no version.
namespace batchfit {

Json request_json(const TrialRequest& request);
TrialRequest request_from(const Json& json);

/// Without the exception and the telemetry, which stay on their rank.
Json rank_report_json(const RankReport& rank);
RankReport rank_report_from(const Json& json);

}  // namespace batchfit
