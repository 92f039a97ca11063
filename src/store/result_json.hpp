#pragma once

#include "batchfit/result.hpp"
#include "store/json.hpp"

namespace batchfit {

Json reading_json(const GpuReading& reading);
Json details_json(const RunDetails& details);
Json result_json(const Result& result);
/// Throws std::invalid_argument, with the cause as a clause, if `json` is not a result.
Result result_from(const Json& json);

}  // namespace batchfit
