#pragma once

#include <filesystem>

#include "batchfit/result.hpp"

namespace batchfit {

/// From a result.json, a batch_results.csv, or a folder with either. Throws OptionError.
Result load_result(const std::filesystem::path& path);

}  // namespace batchfit
