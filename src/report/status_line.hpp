#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "report/style.hpp"

namespace batchfit {

/// One line that is redrawn in place on a terminal, and is left out elsewhere.
class StatusLine {
 public:
  StatusLine(std::FILE* stream, const Style& style) : stream_(stream), style_(style) {}
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  void show(std::string text);
  /// Prints a line that stays.
  void print(std::string_view line);
  void clear();

 private:
  std::FILE* stream_;
  Style style_;
  std::string shown_;
};

}  // namespace batchfit
