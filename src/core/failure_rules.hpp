#pragma once

#include <span>
#include <string_view>

namespace batchfit {

enum class Verdict {
  out_of_memory,
  too_large,
  too_small,
  timeout,
  fatal,     ///< The process is broken, whatever the size.
  harmless,  ///< Only looks like a limit: later rules do not see this line.
};

enum class Certainty {
  sure,
  doubtful,  ///< Has other causes too, so a smaller size must then pass.
};

struct FailureRule {
  std::string_view name;
  Verdict verdict;
  Certainty certainty;
  /// Searched for in one line, ignoring case. An exception reads as "module.Type: message".
  std::string_view pattern;
  std::string_view advice = {};
};

/// For each line, the first rule that matches decides.
std::span<const FailureRule> failure_rules();

}  // namespace batchfit
