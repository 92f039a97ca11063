#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/regex.hpp"
#include "workload/memory_budget.hpp"
#include "workload/supervisor.hpp"
#include "workload/workload.hpp"

namespace batchfit {

/// Whether {batch} is in any of the arguments.
bool has_placeholder(const std::vector<std::string>& argv);

/// A command, and how to tell the work that one run does. By default it is one batch.
struct Command {
  std::vector<std::string> argv;
  /// The command reads BATCHFIT_BATCH_SIZE, so it needs no placeholder.
  bool from_env = false;
  std::optional<double> items = {};
  std::optional<std::string> items_regex = {};
  std::optional<std::string> rate_regex = {};
};

/// Runs a command once for each step.
class CommandWorkload final : public Workload {
 public:
  /// Throws OptionError.
  CommandWorkload(Command command, const Options& options, SupervisorSettings settings);

  WarmUp prepare() override { return WarmUp::never; }
  TrialReport run(const TrialRequest& request) override;
  void annotate(Result& result) const override;

 private:
  std::optional<StepTime> run_once(BatchSize size, const Supervisor::Limits& limits,
                                   TrialReport& report);
  std::optional<StepTime> count_work(BatchSize size, TrialReport& report);
  std::string_view read_figure(std::string_view line);
  [[nodiscard]] std::string_view figure_option() const;

  Command command_;
  Options options_;
  MemoryBudget budget_;
  std::optional<Regex> figure_regex_;
  std::optional<std::string> printed_figure_;
  Supervisor supervisor_;
};

}  // namespace batchfit
