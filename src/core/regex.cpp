#include "core/regex.hpp"

#include <array>
#include <cstdint>
#include <new>
#include <utility>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

constexpr std::uint32_t heap_limit_kib = 64 * 1024;

template <auto Free>
struct Freer {
  void operator()(auto* pointer) const { Free(pointer); }
};
using MatchData = std::unique_ptr<pcre2_match_data, Freer<pcre2_match_data_free>>;

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

// Reused, since allocating for each line of a large log costs more than matching it.
pcre2_match_data* match_data() {
  constexpr std::uint32_t groups = 32;
  thread_local const MatchData data(pcre2_match_data_create(groups, nullptr));
  if (!data) throw std::bad_alloc();
  return data.get();
}

}  // namespace

class Regex::Compiled {
 public:
  explicit Compiled(pcre2_code* code) : code_(code), context_(pcre2_match_context_create(nullptr)) {
    if (!context_) throw std::bad_alloc();
    pcre2_set_heap_limit(context_.get(), heap_limit_kib);
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Without it, matching is only slower.
    pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &groups_);
  }

  // How many offset pairs were set; negative for no match.
  [[nodiscard]] int match(std::string_view text, std::size_t start) const {
    const auto attempt = [&](std::uint32_t flags) {
      return pcre2_match(code_.get(), code_units(text), text.size(), start, flags, match_data(),
                         context_.get());
    };
    const int pairs = attempt(0);
    return pairs == PCRE2_ERROR_JIT_STACKLIMIT ? attempt(PCRE2_NO_JIT) : pairs;
  }

  [[nodiscard]] bool has_group() const { return groups_ > 0; }
  // Negative if there is none.
  [[nodiscard]] int group_named(const char* name) const {
    return pcre2_substring_number_from_name(code_.get(), code_units(name));
  }

 private:
  std::unique_ptr<pcre2_code, Freer<pcre2_code_free>> code_;
  std::unique_ptr<pcre2_match_context, Freer<pcre2_match_context_free>> context_;
  std::uint32_t groups_ = 0;
};

Regex::Regex(std::string_view pattern, std::string_view option, Case letter_case) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(code_units(pattern), pattern.size(),
                                   letter_case == Case::insensitive ? PCRE2_CASELESS : 0, &error,
                                   &offset, nullptr);
  if (code == nullptr) {
    std::array<char, 256> problem{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(problem.data()), problem.size());
    throw OptionError(
        formatted("`{}` '{}' is not a regular expression: {} at offset {}. Put a backslash "
                  "before a character such as ( or [ to match it literally.",
                  option, one_line(pattern), problem.data(), offset));
  }
  compiled_ = std::make_shared<const Compiled>(code);
}

bool Regex::matches(std::string_view text) const { return compiled_->match(text, 0) >= 0; }

std::vector<std::string_view> Regex::captures(std::string_view text) const {
  std::vector<std::string_view> found;
  for (std::size_t start = 0; start <= text.size();) {
    const int pairs = compiled_->match(text, start);
    if (pairs < 0) break;
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(match_data());
    for (std::size_t group = 1; std::cmp_less(group, pairs); ++group) {
      const PCRE2_SIZE begin = offsets[2 * group];
      const PCRE2_SIZE end = offsets[2 * group + 1];
      if (begin == PCRE2_UNSET || end <= begin) continue;
      found.push_back(text.substr(begin, end - begin));
      break;
    }
    start = offsets[1] > start ? offsets[1] : start + 1;
  }
  return found;
}

std::optional<std::string_view> Regex::last_capture(std::string_view text) const {
  const std::vector<std::string_view> found = captures(text);
  return found.empty() ? std::nullopt : std::optional(found.back());
}

std::optional<std::string_view> Regex::named_capture(std::string_view text,
                                                     const char* name) const {
  const int group = compiled_->group_named(name);
  if (group < 0 || compiled_->match(text, 0) <= group) return std::nullopt;
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(match_data()) + std::ptrdiff_t{2} * group;
  if (offsets[0] == PCRE2_UNSET || offsets[1] <= offsets[0]) return std::nullopt;
  return text.substr(offsets[0], offsets[1] - offsets[0]);
}

bool Regex::has_group() const { return compiled_->has_group(); }

}  // namespace batchfit
