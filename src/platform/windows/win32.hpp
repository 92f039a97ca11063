#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <windows.h>

// What every file here needs of the Windows API: handles, UTF-16 and errors.
namespace batchfit {

/// Owns a handle. Both of Windows' values for "none" leave it closed.
class Handle {
 public:
  explicit Handle(HANDLE handle = nullptr);
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Handle() { close(); }

  [[nodiscard]] HANDLE get() const { return handle_; }
  [[nodiscard]] bool is_open() const { return handle_ != nullptr; }
  HANDLE release() { return std::exchange(handle_, nullptr); }
  void close() {
    if (is_open()) CloseHandle(release());
  }

 private:
  HANDLE handle_;
};

std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

/// Its message is in UTF-8, which that of std::system_category is not.
std::error_code windows_error(DWORD code);
/// Throws std::system_error with the last error unless the call `succeeded`.
void check(bool succeeded, std::string_view subject);

/// The text that `fill(buffer, size)` gives, by Windows' rule that a length under `size` is
/// success.
std::wstring read_text(auto fill) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
  }
}

/// Returns the first of `handles` to be signalled, or null after `seconds`, at most a second. It is
/// finer than the system's tick of 16 ms where Windows allows.
HANDLE wait_for_handles(std::span<const HANDLE> handles, double seconds);
bool is_signalled(HANDLE handle);

/// Windows counts time in these.
inline constexpr double ticks_per_second = 1e7;
std::int64_t ticks_in(const FILETIME& time);

}  // namespace batchfit
