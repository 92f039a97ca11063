#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace batchfit {

using Json = nlohmann::ordered_json;

/// Unknown is null, never zero.
template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// File names and a workload's words need not be UTF-8, which must not lose the whole result.
inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace batchfit
