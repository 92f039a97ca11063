#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace batchfit {

/// Says in one quick pass which of many regular expressions could match a line, ignoring case.
/// Running them all on every line would hold back a workload that prints a lot.
class PatternIndex {
 public:
  /// Patterns are numbered from zero, in the order added.
  void add(std::string_view pattern);

  /// In rising order. It never leaves out a pattern that matches.
  [[nodiscard]] std::vector<std::size_t> candidates(std::string_view line) const;

 private:
  struct Entry {
    std::string words;
    std::size_t pattern;
  };

  /// By a hash of the words' first letters.
  std::vector<std::vector<Entry>> buckets_{4096};
  /// Patterns with an alternative that requires no words.
  std::vector<std::size_t> always_;
  std::size_t count_ = 0;
};

}  // namespace batchfit
