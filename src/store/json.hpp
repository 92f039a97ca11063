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

template <typename Value>
std::optional<Value> optional_at(const Json& json, const char* name) {
  const auto found = json.find(name);
  if (found == json.end() || found->is_null()) return std::nullopt;
  return found->template get<Value>();
}

/// File names and a workload's words need not be UTF-8, which must not lose the whole result.
inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

/// As it reads back from JSON, where bytes that are not UTF-8 are replaced.
inline std::string as_stored(const std::string& text) { return Json::parse(to_text(text)); }

}  // namespace batchfit
