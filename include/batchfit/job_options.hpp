#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "batchfit/sensor.hpp"

namespace batchfit {

struct JobProgress {
  std::int64_t queued = 0;
  std::int64_t running = 0;
  std::int64_t paused = 0;
  std::int64_t finished = 0;
  std::int64_t failed = 0;
  std::optional<double> temperature = {};
};

struct JobOptions {
  double target_temp = 85;
  int max_concurrent = 4;
  /// Seconds from one launch to the next.
  double settle_time = 10;
  double poll_interval = 5;
  /// A job is launched only this many °C under the target.
  double cooldown_margin = 3;
  /// Seconds to wait, with no job running, for the machine to cool. Unset: while it is cooling.
  std::optional<double> max_wait = {};
  /// Skips the jobs that succeeded, with the same command, in an earlier run in the log folder.
  bool resume = false;
  bool verbose = true;
  Sensor sensor = {};
  /// A shell command that prints the temperature, in place of `sensor`.
  std::string sensor_command = {};
  MessageHandler on_message = {};
  /// Called at least ten times a second. If it throws, every job is ended and that comes through.
  std::function<void(const JobProgress&)> on_progress = {};
};

}  // namespace batchfit
