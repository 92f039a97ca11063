#pragma once

#include "batchfit/result.hpp"
#include "store/json.hpp"

namespace batchfit {

Json result_json(const Result& result);
/// Throws an exception derived from std::exception if `json` is not a result.
Result result_from(const Json& json);

}  // namespace batchfit
