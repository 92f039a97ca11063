#include "store/text_file.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

// A sweep of a thousand sizes writes a tenth of this.
constexpr Bytes largest_file = 256 * mebibyte;
constexpr int deepest_json = 64;

void append_utf8(unsigned code, std::string& text) {
  const unsigned tail =
      (code >= 0x80 ? 1U : 0U) + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  const unsigned lead = tail == 0 ? 0 : 0xFF80U >> tail;
  text += static_cast<char>(lead | (code >> (6 * tail)));
  for (unsigned left = tail; left > 0; --left) {
    text += static_cast<char>(0x80U | ((code >> (6 * (left - 1))) & 0x3FU));
  }
}

std::string from_utf16(std::string_view bytes, bool little_endian) {
  const auto unit = [&](std::size_t at) {
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    return little_endian ? first | (second << 8U) : (first << 8U) | second;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    unsigned code = unit(at);
    if (code >> 10U == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10U == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(code >> 11U == 0x1B ? 0xFFFD : code, text);
  }
  return text;
}

bool is_utf8(const std::string& text) {
  try {
    static_cast<void>(Json(text).dump());
    return true;
  } catch (const Json::type_error&) {
    return false;
  }
}

std::string decode(const std::string& bytes) {
  // Without a mark, UTF-16 shows in the zero half of its first letter.
  const bool little = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0);
  if (little || bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) {
    return from_utf16(bytes, little);
  }
  if (is_utf8(bytes)) return bytes;
  std::string text;
  // Where Windows-1252 differs from Latin-1.
  constexpr std::u16string_view from_0x80 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  for (const char byte : bytes) {
    const unsigned code = static_cast<unsigned char>(byte);
    append_utf8(code >= 0x80 && code < 0xA0 ? from_0x80[code - 0x80] : code, text);
  }
  return text;
}

std::ifstream open_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse_file(file, 0, std::generic_category().message(errno) + ". Check the path");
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
  std::string text = decode(bytes);
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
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
