#pragma once

#include <optional>
#include <vector>

#include "batchfit/types.hpp"

namespace batchfit {

/// Sizes the pieces of a real run's batches. It halves them when one is too large, and later tries
/// larger ones again, the more seldom the more often that has failed.
class MicroBatchSizer {
 public:
  /// Without `largest`, a batch stays whole until one fails. Throws OptionError.
  explicit MicroBatchSizer(std::optional<BatchSize> largest = {});

  /// The largest piece allowed now.
  [[nodiscard]] BatchSize size() const { return size_; }
  /// The fewest pieces allowed, as equal as can be and the largest first. Throws OptionError.
  [[nodiscard]] std::vector<BatchSize> split(BatchSize batch_size) const;

  /// A whole batch ran, in pieces of at most `piece`.
  void note_success(BatchSize piece);
  /// A piece was too large. False if there is no smaller one to try.
  bool note_failure(BatchSize piece);

 private:
  static constexpr int first_patience = 16;

  BatchSize largest_;
  BatchSize size_;
  /// While a larger size is on trial, the one that ran before it.
  std::optional<BatchSize> fallback_;
  int patience_ = first_patience;
  int batches_to_wait_ = 0;
};

}  // namespace batchfit
