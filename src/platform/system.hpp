#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// Small services of the operating system.
namespace batchfit {

/// Unset if the variable is missing or empty.
std::optional<std::string> environment_variable(const char* name);

/// Monotonic, with an arbitrary start.
double now_seconds();
/// The local time of a moment on the clock of `now_seconds`, as "2026-01-31 23:59:59.999".
std::string local_time(double moment);

std::int64_t own_process_id();

/// The program that `name` runs, searched on PATH unless it has a folder.
std::optional<std::filesystem::path> find_program(const std::string& name);
std::optional<std::filesystem::path> own_executable();

struct FileCloser {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

/// Opens for appending; child processes do not inherit it. Throws std::system_error.
File open_for_append(const std::filesystem::path& path);
/// Creates an empty file that only this user can read. Throws std::system_error.
std::filesystem::path create_temporary_file(std::string_view prefix, std::string_view suffix);
/// In `parent`, or else in the usual place.
std::filesystem::path create_temporary_folder(std::string_view prefix,
                                              const std::filesystem::path& parent = {});

/// The width of the terminal behind `stream`; unset for a pipe or a file.
std::optional<int> terminal_columns(std::FILE* stream);
bool locale_is_utf8();

/// From here on, Ctrl-C and requests to terminate are recorded instead of ending the process, and
/// a closed pipe is an error of the write.
void catch_interrupts();
/// The signal that asked this process to stop, if one has.
std::optional<int> pending_interrupt();

}  // namespace batchfit
