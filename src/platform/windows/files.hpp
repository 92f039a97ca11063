#pragma once

#include <filesystem>

#include "platform/windows/win32.hpp"

namespace batchfit {

/// Opens a file that others may meanwhile read, write, rename and delete, as on POSIX. Throws
/// std::system_error.
Handle open_shared(const std::filesystem::path& file, DWORD access, DWORD disposition);

inline constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

}  // namespace batchfit
