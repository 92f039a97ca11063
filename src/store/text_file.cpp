#include "store/text_file.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "batchfit/errors.hpp"
#include "core/encoding.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

// A sweep of a thousand sizes writes a tenth of this.
constexpr Bytes largest_file = 256 * mebibyte;
constexpr int deepest_json = 64;

std::ifstream open_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream)
    refuse_file(file, 0, printable(std::generic_category().message(errno)) + ". Check the path");
  return stream;
}

std::string read_text(std::istream& stream, const std::filesystem::path& file,
                      const std::string& if_huge, const std::string& if_packed) {
  std::string bytes;
  std::string chunk(mebibyte, '\0');
  while (stream.read(chunk.data(), std::ssize(chunk)) || stream.gcount() > 0) {
    bytes.append(chunk, 0, static_cast<std::size_t>(stream.gcount()));
    if (std::ssize(bytes) > largest_file) refuse_file(file, 0, "it is over 256 MiB. " + if_huge);
  }
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    refuse_file(file, 0, "it is a workbook or an archive. " + if_packed);
  }
  return to_utf8(bytes);
}

}  // namespace

void refuse_file(const std::filesystem::path& file, std::size_t line, std::string_view problem) {
  throw OptionError(formatted("{}{}: {}.", one_line(file.string()),
                              line > 0 ? formatted(", line {}", line) : "", problem));
}

std::string read_text_file(const std::filesystem::path& file) {
  std::ifstream stream = open_file(file);
  std::string text =
      read_text(stream, file, "Name a result.json or a batch_results.csv", "Save the sheet as CSV");
  if (trim(text).empty()) refuse_file(file, 0, "it is empty");
  return text;
}

std::string read_job_text(const std::filesystem::path& file) {
  constexpr const char* advice = "Name a plain text file with a command on each line";
  if (file == "-") return read_text(std::cin, "The standard input", advice, advice);
  if (std::error_code ignored; std::filesystem::is_directory(file, ignored)) {
    refuse_file(file, 0, std::string("it is a folder. ") + advice);
  }
  std::ifstream stream = open_file(file);
  return read_text(stream, file, advice, advice);
}

Json parse_json(std::string_view text, const std::filesystem::path& file) {
  // Copying a value recurses, so its depth is bounded first.
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quoted && letter == '\\') ++at;
    if (letter == '"') quoted = !quoted;
    if (!quoted && (letter == ']' || letter == '}')) --depth;
    if (!quoted && (letter == '[' || letter == '{') && ++depth > deepest_json) {
      refuse_file(file, 0, "it is nested deeper than any result");
    }
  }
  try {
    return Json::parse(text, nullptr, true, true);
  } catch (const Json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte - 1);
    const std::string_view what = error.what();
    refuse_file(file, static_cast<std::size_t>(std::ranges::count(before, '\n')) + 1,
                "it is not valid JSON: " + one_line(what.substr(what.find(": ") + 2), 160));
  } catch (const Json::exception& error) {
    refuse_file(file, 0, "it is not valid JSON: " + one_line(error.what(), 160));
  }
}

}  // namespace batchfit
