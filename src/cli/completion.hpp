#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/outline.hpp"

// The shells' scripts name no option. At each Tab they run `batchfit __complete`.
namespace batchfit {

inline constexpr std::string_view completion_request = "__complete";

/// "bash|zsh|...".
std::string shell_names();
/// Throws OptionError.
std::string completion_script(std::string_view shell);

/// `words` follow the program's name. The last is the one being typed, after a colon, since some
/// shells drop an empty argument.
///
/// The answer's first line is "files", "folders", "command" or "words". After "words", each line
/// has a candidate, a tab and its help.
std::string complete(const Outline& outline, std::span<const std::string> words);

}  // namespace batchfit
