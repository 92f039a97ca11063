#pragma once

#include <cstddef>
#include <istream>
#include <optional>
#include <string>
#include <utility>

namespace batchfit {

/// The rest of `stream`, or nothing if that is over `most` bytes. A file may tell so at once. A
/// pipe may never end, so the bytes are counted as they come.
inline std::optional<std::string> read_at_most(std::istream& stream, std::size_t most) {
  if (std::cmp_greater(stream.rdbuf()->in_avail(), most)) return std::nullopt;
  std::string bytes;
  std::string chunk(65'536, '\0');
  while (stream.read(chunk.data(), std::ssize(chunk)) || stream.gcount() > 0) {
    const auto count = static_cast<std::size_t>(stream.gcount());
    if (count > most - bytes.size()) return std::nullopt;
    bytes.append(chunk, 0, count);
  }
  return bytes;
}

}  // namespace batchfit
