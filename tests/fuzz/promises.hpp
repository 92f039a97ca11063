#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "batchfit/errors.hpp"
#include "batchfit/result.hpp"

// What the targets share.
namespace batchfit::fuzz {

/// Throws std::runtime_error, with `promise` as its text, unless it `holds`.
void require(bool holds, std::string_view promise);

/// Valid UTF-8 that cannot control a terminal.
bool is_plain_text(std::string_view text);

/// A refusal is one short sentence or a few, in plain text.
void check_refusal(const OptionError& error);

/// What `parse` returns, or nothing if it refuses its input. Any other exception comes through.
template <typename Parse>
auto unless_refused(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const OptionError& error) {
    check_refusal(error);
    return std::nullopt;
  }
}

/// Writes a file in a folder of this process, and returns its path.
std::filesystem::path scratch_file(const std::filesystem::path& name, std::string_view bytes);

/// A result that was read can be saved and read again, diagnosed, shown, compared and resumed.
void check_result(const Result& result);

}  // namespace batchfit::fuzz
