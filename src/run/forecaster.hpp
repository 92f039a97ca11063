#pragma once

#include <optional>
#include <string>
#include <utility>

#include "batchfit/search.hpp"
#include "workload/workload.hpp"

namespace batchfit {

/// Gives a search a traced forecast at the moment that one pays, and tells what came of it.
class Forecaster {
 public:
  Forecaster(std::optional<Tracer> tracer, const Options& options)
      : tracer_(std::move(tracer)), grid_(options) {}

  /// To be called before each trial.
  void offer(Search& search);
  /// Sets the facts "method" and "method_reason", if the workload has a tracer.
  void annotate(const Search& search, Result& result) const;

 private:
  [[nodiscard]] std::pair<BatchSize, BatchSize> choose_sizes(const Search& search) const;
  [[nodiscard]] Forecast trace(const Search& search) const;

  std::optional<Tracer> tracer_;
  SizeGrid grid_;
  bool tried_ = false;
  std::string failure_;
};

}  // namespace batchfit
