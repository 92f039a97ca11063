#pragma once

#include <optional>
#include <vector>

#include "batchfit/options.hpp"

namespace batchfit {

/// The sizes that the options allow, in order. Never empty.
class SizeGrid {
 public:
  /// Throws OptionError if the options allow no size.
  explicit SizeGrid(const Options& options);

  [[nodiscard]] BatchSize first() const { return at(0); }
  [[nodiscard]] BatchSize last() const { return at(count_ - 1); }

  /// The largest allowed size that is not above `size`, or else the first.
  [[nodiscard]] BatchSize at_most(double size) const;
  [[nodiscard]] std::optional<BatchSize> above(BatchSize size) const;
  [[nodiscard]] std::optional<BatchSize> below(BatchSize size) const;
  /// The middle one of the sizes strictly between two allowed sizes.
  [[nodiscard]] std::optional<BatchSize> between(BatchSize lower, BatchSize upper) const;

  /// The next size above `size` on a ladder of powers of two. A short list is its own ladder.
  [[nodiscard]] BatchSize rung_above(BatchSize size) const;
  /// Sizes that hardware tends to like, four to each doubling, from `lower` to `upper`.
  [[nodiscard]] std::vector<BatchSize> friendly(BatchSize lower, BatchSize upper) const;

  [[nodiscard]] bool is_short_list() const;
  /// Whether the dataset, rather than `high`, sets the last size.
  [[nodiscard]] bool ends_at_dataset() const { return ends_at_dataset_; }

 private:
  [[nodiscard]] BatchSize at(BatchSize index) const;
  [[nodiscard]] BatchSize count_up_to(BatchSize size) const;

  std::vector<BatchSize> listed_;
  BatchSize step_;
  BatchSize start_;
  BatchSize count_ = 0;
  bool ends_at_dataset_ = false;
};

}  // namespace batchfit
