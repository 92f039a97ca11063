#include "core/shell_words.hpp"

#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/regex.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

// Appends the quoted text that starts at `open`, and returns the place of its closing quote.
std::size_t read_quoted(std::string_view line, std::size_t open, std::string& word) {
  const char quote = line[open];
  for (std::size_t at = open + 1; at < line.size(); ++at) {
    if (line[at] == quote) return at;
    const bool escapes = quote == '"' && line[at] == '\\' && at + 1 < line.size() &&
                         is_one_of(line[at + 1], "\"\\$`");
    word += line[escapes ? ++at : at];
  }
  throw OptionError(
      formatted("a {} is never closed. Close it, or put a backslash before it.", quote));
}

}  // namespace

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (is_one_of(letter, " \t")) {
      in_word = false;
      continue;
    }
    if (letter == '#' && !in_word) break;
    // Passed on as words, these would quietly do something else than was meant.
    if (is_one_of(letter, "|&;<>")) {
      throw OptionError(
          formatted("'{}' needs a shell, and none runs the jobs. Pass `shell`, or quote it to "
                    "keep it as text.",
                    letter));
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (is_one_of(letter, "'\"")) {
      at = read_quoted(line, at, words.back());
    } else {
      words.back() += line[letter == '\\' && at + 1 < line.size() ? ++at : at];
    }
  }
  return words;
}

std::string shell_word(const std::string& word) {
  static const Regex plain(R"(^[\w./-]+\z)", "");
  return plain.matches(word) ? word : "'" + replace_all(word, "'", R"('\'')") + "'";
}

}  // namespace batchfit
