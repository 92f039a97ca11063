#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

// Reading files that people have saved. Each function throws OptionError with the file, the line
// and the cause.
namespace batchfit {

/// As UTF-8, from that, UTF-16 or Windows-1252, with or without a byte-order mark.
std::string read_text_file(const std::filesystem::path& file);
/// The same for a list of jobs, which may be empty. "-" is the standard input.
std::string read_job_text(const std::filesystem::path& file);

/// `line` counts from 1, and is 0 if the problem has none. `problem` has no full stop.
[[noreturn]] void refuse_file(const std::filesystem::path& file, std::size_t line,
                              std::string_view problem);

}  // namespace batchfit
