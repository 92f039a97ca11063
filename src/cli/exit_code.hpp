#pragma once

namespace batchfit::exit_code {

inline constexpr int done = 0;
inline constexpr int failed = 1;
inline constexpr int bad_usage = 2;
inline constexpr int nothing_fits = 3;
inline constexpr int no_sensor = 4;
inline constexpr int dropped = 5;

/// For the command of `govern`, as shells report them.
inline constexpr int not_executable = 126;
inline constexpr int not_found = 127;

/// As shells report it: 130 after Ctrl-C.
constexpr int after_signal(int signal) { return 128 + signal; }

}  // namespace batchfit::exit_code
