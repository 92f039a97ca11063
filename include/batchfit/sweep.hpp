#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "batchfit/search.hpp"

namespace batchfit {

/// Times each of `batch_sizes`, `repeats` times and in turn. A state machine like Search.
class Sweep {
 public:
  /// `earlier` are the trials of a sweep that was cut short. Throws OptionError.
  explicit Sweep(const Options& options, WarmUp warm_up = WarmUp::once_per_size,
                 const std::vector<Trial>& earlier = {});
  Sweep(Sweep&& other) noexcept;
  Sweep& operator=(Sweep&& other) noexcept;
  ~Sweep();

  [[nodiscard]] std::optional<TrialRequest> ask() const;
  Trial tell(TrialReport report);

  /// The fastest size, with the diagnosis. If none passed, throws NothingFitsError or the error
  /// of the first trial that had one.
  [[nodiscard]] Result result() const;
  [[nodiscard]] Result snapshot() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace batchfit
