#include "batchfit/options.hpp"

#include <cmath>

#include <fmt/format.h>

#include "batchfit/errors.hpp"
#include "core/regex.hpp"
#include "core/size_grid.hpp"
#include "core/text.hpp"

namespace batchfit {
namespace {

// Far above any real batch, and small enough that arithmetic on sizes is exact in a double.
constexpr BatchSize largest_size = 1'099'511'627'776;  // 2^40

void require_size(std::string_view name, BatchSize size) {
  if (size < 1 || size > largest_size) {
    throw OptionError(fmt::format("`{}` must be from 1 to {}, not {}.", name, largest_size, size));
  }
}

void require_share(std::string_view name, std::optional<double> share) {
  if (share && !(*share >= 0 && *share < 1)) {
    throw OptionError(
        fmt::format("`{}` must be at least 0 and below 1 (0.1 is a tenth), not {}.", name, *share));
  }
}

void require_seconds(std::string_view name, std::optional<double> seconds) {
  if (seconds && !(std::isfinite(*seconds) && *seconds > 0)) {
    throw OptionError(
        fmt::format("`{}` must be a number of seconds above 0, not {}.", name, *seconds));
  }
}

}  // namespace

void Options::validate() const {
  require_size("low", low);
  require_size("high", high);
  require_size("multiple_of", multiple_of);
  for (const BatchSize size : batch_sizes) require_size("batch_sizes", size);
  if (dataset_size) require_size("dataset_size", *dataset_size);
  if (low > high && (batch_sizes.empty() || high != default_high)) {
    throw OptionError(
        fmt::format("`low` ({}) is above `high` ({}). Lower one or raise the other.", low, high));
  }
  static_cast<void>(SizeGrid(*this));

  require_share("headroom", headroom);
  require_share("tolerance", tolerance);
  require_seconds("max_latency", max_latency);
  require_seconds("timeout", timeout);
  require_seconds("time_budget", time_budget);
  if (!(latency_percentile >= 1 && latency_percentile <= 100)) {
    throw OptionError(fmt::format("`latency_percentile` must be from 1 to 100, such as 95, not {}.",
                                  latency_percentile));
  }

  for (const std::string& pattern : oom_pattern) {
    if (Regex(pattern, "oom_pattern").matches("")) {
      throw OptionError(
          fmt::format("`oom_pattern` '{}' matches any text. Give words from the error message.",
                      one_line(pattern)));
    }
  }
}

}  // namespace batchfit
