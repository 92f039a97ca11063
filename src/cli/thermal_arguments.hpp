#pragma once

#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "cli/arguments.hpp"

namespace batchfit {

/// Declares the subcommands threads, govern and jobs, and holds what is parsed for them.
class ThermalArguments {
 public:
  explicit ThermalArguments(CLI::App& app);
  ThermalArguments(const ThermalArguments&) = delete;
  ThermalArguments& operator=(const ThermalArguments&) = delete;
  ~ThermalArguments() = default;

  /// Unset if none of the three was named. `command` is what followed "--". Throws OptionError.
  std::optional<Invocation> chosen(const std::vector<std::string>& command);
  /// Whether words came before "--" that look like a command.
  [[nodiscard]] bool has_stray_words() const;

 private:
  ThreadsArguments threads_;
  GovernArguments govern_;
  JobsArguments jobs_;
  CLI::App* threads_command_;
  CLI::App* govern_command_;
  CLI::App* jobs_command_;
};

}  // namespace batchfit
