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
class CommandWorkload : public Workload {
 public:
  /// Throws OptionError.
  CommandWorkload(Command command, const Options& options, SupervisorSettings settings);

  WarmUp prepare() override { return WarmUp::never; }
  TrialReport run(const TrialRequest& request) override;
  void annotate(Result& result) const override;
  void log_to(const std::filesystem::path& file) override { supervisor_.log_to(file); }

 protected:
  [[nodiscard]] Supervisor& supervisor() { return supervisor_; }
  [[nodiscard]] const Supervisor& supervisor() const { return supervisor_; }

 private:
  /// Forgets the last run's output, and says how to start the next.
  virtual Launch prepare_run(BatchSize size);
  virtual void read_line(std::string_view line);
  /// After a run that exited with 0. Nothing if the report now holds a failure.
  virtual std::optional<StepTime> count_work(BatchSize size, TrialReport& report);

  std::optional<StepTime> run_once(BatchSize size, const Supervisor::Limits& limits,
                                   TrialReport& report);
  [[nodiscard]] std::string_view figure_option() const;

  Command command_;
  Options options_;
  MemoryBudget budget_;
  std::optional<Regex> figure_regex_;
  std::optional<std::string> printed_figure_;
  Supervisor supervisor_;
};

}  // namespace batchfit
