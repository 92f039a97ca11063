#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace batchfit {

/// A Perl-style regular expression over bytes. Its memory and time for one match are bounded,
/// so no line can overflow the stack. Copies share the compiled form, and it is thread-safe.
class Regex {
 public:
  enum class Case { sensitive, insensitive };

  /// Throws OptionError, naming `option`, if the pattern is malformed.
  Regex(std::string_view pattern, std::string_view option, Case letter_case = Case::sensitive);

  [[nodiscard]] bool matches(std::string_view text) const;

  /// What each match in `text` captured in the first group that took part.
  [[nodiscard]] std::vector<std::string_view> captures(std::string_view text) const;
  [[nodiscard]] std::optional<std::string_view> last_capture(std::string_view text) const;
  /// What the first match captured in the group (?<name>...), if the pattern has one.
  [[nodiscard]] std::optional<std::string_view> named_capture(std::string_view text,
                                                              const char* name) const;

  [[nodiscard]] bool has_group() const;

 private:
  class Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace batchfit
