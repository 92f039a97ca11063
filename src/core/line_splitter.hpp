#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace batchfit {

/// Cuts a stream into non-empty lines in bounded memory. A carriage return ends a line too, as
/// progress bars use it, and an endless line comes out in overlapping pieces.
class LineSplitter {
 public:
  static constexpr std::size_t max_line_bytes = 65536;

  template <typename OnLine>
  void feed(std::string_view chunk, OnLine&& on_line) {
    while (!chunk.empty()) {
      const std::string_view window = chunk.substr(0, max_line_bytes - pending_.size());
      const auto end = static_cast<std::size_t>(
          std::ranges::find_if(window, [](char byte) { return byte == '\n' || byte == '\r'; }) -
          window.begin());
      pending_.append(window.substr(0, end));
      chunk.remove_prefix(std::min(end + 1, window.size()));
      if (end < window.size()) {
        flush(on_line);
      } else if (pending_.size() == max_line_bytes) {
        on_line(std::string_view(pending_));
        pending_.erase(0, max_line_bytes - overlap_bytes);
      }
    }
  }

  /// Hands over a last line that has no line ending.
  template <typename OnLine>
  void flush(OnLine&& on_line) {
    if (!pending_.empty()) on_line(std::string_view(pending_));
    pending_.clear();
  }

 private:
  // A message that straddles a cut is whole in the next piece.
  static constexpr std::size_t overlap_bytes = 1024;

  std::string pending_;
};

}  // namespace batchfit
