#include "core/pattern_index.hpp"

#include <algorithm>
#include <cctype>

#include "core/text.hpp"

namespace batchfit {
namespace {

constexpr std::size_t key_length = 3;

std::size_t bucket_of(std::string_view text) {
  const auto letter = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  return ((letter(0) * 37U + letter(1)) * 37U + letter(2)) % 4096U;
}

bool is_plain(char symbol, bool escaped) {
  if (escaped) return std::isalnum(static_cast<unsigned char>(symbol)) == 0;
  return std::string_view("()[{|?*+.^$").find(symbol) == std::string_view::npos;
}

// A class or a count is one token.
std::size_t end_of_token(std::string_view pattern, std::size_t at) {
  if (pattern[at] != '[' && pattern[at] != '{') return at;
  return std::min(pattern.find(pattern[at] == '[' ? ']' : '}', at), pattern.size());
}

// For each top-level alternative, the longest plain text that a match must contain.
std::vector<std::string> required_words(std::string_view pattern) {
  std::vector<std::string> words(1);
  std::string run;
  const auto end_run = [&] {
    if (run.size() > words.back().size()) words.back() = run;
    run.clear();
  };
  int depth = 0;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const bool escaped = pattern[at] == '\\';
    const char symbol = pattern.at(escaped ? ++at : at);
    const bool plain = is_plain(symbol, escaped);
    if (plain && depth == 0) run += symbol;
    if (plain) continue;
    // These make the character before them optional.
    if ((symbol == '?' || symbol == '*' || symbol == '{') && !run.empty()) run.pop_back();
    end_run();
    if (symbol == '(') ++depth;
    if (symbol == ')') --depth;
    if (symbol == '|' && depth == 0) words.emplace_back();
    at = end_of_token(pattern, at);
  }
  end_run();
  return words;
}

}  // namespace

void PatternIndex::add(std::string_view pattern) {
  for (const std::string& required : required_words(pattern)) {
    const std::string words = to_lower(required);
    if (words.size() < key_length) {
      always_.push_back(count_);
    } else {
      buckets_[bucket_of(words)].push_back({words, count_});
    }
  }
  ++count_;
}

std::vector<std::size_t> PatternIndex::candidates(std::string_view line) const {
  std::vector<std::size_t> found = always_;
  const std::string lower = to_lower(line);
  for (std::string_view rest = lower; rest.size() >= key_length; rest.remove_prefix(1)) {
    for (const Entry& entry : buckets_[bucket_of(rest)]) {
      if (rest.starts_with(entry.words) && std::ranges::count(found, entry.pattern) == 0) {
        found.push_back(entry.pattern);
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace batchfit
