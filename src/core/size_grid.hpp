#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "batchfit/options.hpp"

namespace batchfit {

/// Far above any real batch, and small enough that arithmetic on sizes is exact in a double.
inline constexpr BatchSize largest_size = 1'099'511'627'776;  // 2^40

/// Throws OptionError unless `size` is from 1 to that.
void require_size(std::string_view name, BatchSize size);

/// Throws OptionError if `batch_sizes` cannot have that many.
void require_size_count(std::uint64_t count);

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

  /// The smallest size that may be the answer if `fitting` fits. Those below it only lead up to it.
  [[nodiscard]] BatchSize least_preferred(BatchSize fitting) const {
    return lead_count_ > 0 && fitting >= start_ ? start_ : first();
  }

  [[nodiscard]] bool is_short_list() const;
  /// Whether the dataset, rather than `high`, sets the last size.
  [[nodiscard]] bool ends_at_dataset() const { return ends_at_dataset_; }

 private:
  void prefer_multiples(const Options& options);
  [[nodiscard]] BatchSize at(BatchSize index) const;
  [[nodiscard]] BatchSize count_up_to(BatchSize size) const;

  std::vector<BatchSize> listed_;
  BatchSize step_;
  BatchSize start_;
  /// The sizes below `start_`, for when no `preferred_multiple` fits.
  BatchSize lead_step_ = 1;
  BatchSize lead_count_ = 0;
  BatchSize count_ = 0;
  bool ends_at_dataset_ = false;
};

}  // namespace batchfit
