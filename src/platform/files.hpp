#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "batchfit/types.hpp"

// Where files go, and how they are written safely.
namespace batchfit {

/// Follows a file's name in the name of its unfinished copy.
inline constexpr std::string_view draft_mark = ".draft-";

/// Replaces `file` in one move, once `text` is on the disk. Throws std::system_error.
void write_atomically(const std::filesystem::path& file, std::string_view text);

/// Where this user's programs keep their caches.
std::filesystem::path user_cache_folder();

/// A writable folder with room for `bytes`. One on a disk comes before one in memory.
std::optional<std::filesystem::path> scratch_folder(Bytes bytes);

}  // namespace batchfit
