#pragma once

#include <filesystem>
#include <string_view>

#include "store/json.hpp"

namespace batchfit {

/// Allows comments. Throws OptionError, naming `file`, for text that is malformed or past a limit.
Json parse_json(std::string_view text, const std::filesystem::path& file);

}  // namespace batchfit
