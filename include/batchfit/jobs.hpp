#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "batchfit/job_options.hpp"

namespace batchfit {

struct Job {
  /// Its output goes to `name`.log.
  std::string name;
  std::vector<std::string> argv;
};

struct JobRecord {
  std::string name;
  /// "queued", "succeeded", "failed", "skipped" or "interrupted".
  std::string state = "queued";
  /// As a shell gives it: 127 if it could not start, 128 + N after signal N.
  std::optional<int> exit_code = {};
  std::optional<double> seconds = {};
  double paused_seconds = 0;
  std::filesystem::path log = {};
};

struct JobSummary {
  /// In the order in which they were given.
  std::vector<JobRecord> jobs;
  std::int64_t samples = 0;
  std::int64_t blind_samples = 0;
  std::optional<double> temp_mean;
  std::optional<double> temp_max;
  std::optional<double> temp_min;
  std::optional<double> time_over_target;
  std::int64_t pauses = 0;
  /// It never had a reading, or has lost its sensor.
  bool blind = false;
  std::optional<std::string> sensor;
  std::vector<std::string> warnings;

  [[nodiscard]] std::string to_json() const;
};

/// Runs commands side by side, as many as the temperature allows.
class ThermalJobManager {
 public:
  /// Throws OptionError.
  explicit ThermalJobManager(JobOptions options = {});

  /// Returns each job's exit code. An empty `log_dir` means `cwd`.
  ///
  /// Throws OptionError before any launch, NoSensorError if `sensor` names one that is not there,
  /// or TooHotError if the machine stays over the target with no job running.
  std::map<std::string, int> run(const std::vector<Job>& jobs,
                                 const std::filesystem::path& cwd = {},
                                 const std::filesystem::path& log_dir = {});

  /// Of the last run that has ended, also if it threw. May be called from any thread.
  [[nodiscard]] JobSummary summary() const;

 private:
  JobOptions options_;
  mutable std::mutex mutex_;
  JobSummary summary_;
};

}  // namespace batchfit
