#pragma once

#include <optional>
#include <string>
#include <vector>

#include "batchfit/result.hpp"

namespace batchfit {

/// One figure in two results.
struct Change {
  enum class Figure { max_batch_size, throughput, memory };
  enum class Verdict {
    /// It is missing from a result, or is only a bound there.
    unknown,
    /// It is shown, and decides nothing.
    shown,
    allowed,
    within_noise,
    dropped,
  };

  Figure figure;
  Verdict verdict = Verdict::unknown;
  std::optional<double> before = {};
  std::optional<double> after = {};
  /// The sizes at which they were measured.
  BatchSize before_size = 0;
  BatchSize after_size = 0;
  /// The share by which the two could differ by chance.
  std::optional<double> noise = {};

  /// Negative for a drop.
  [[nodiscard]] std::optional<double> share() const;
};

struct Comparison {
  double max_drop = 0;
  std::vector<Change> changes;
  std::vector<std::string> notes;

  [[nodiscard]] bool has_drop() const;
};

/// Why the two results are not of like things, as sentences.
std::vector<std::string> obstacles_between(const Result& before, const Result& after);

Comparison compare(const Result& before, const Result& after, double max_drop);

}  // namespace batchfit
