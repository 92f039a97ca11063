#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace batchfit {

/// The folders of this process's control groups that may hold files of `controller`, under v1 and
/// v2 alike: each group first, then its visible ancestors, whose limits apply too.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller);

}  // namespace batchfit
