#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "batchfit/sensor.hpp"

namespace batchfit {

struct ControllerOptions {
  double target_temp = 82;
  /// Unset: the smaller of the affinity mask and the cgroup quota.
  std::optional<int> max_threads = {};
  int min_threads = 1;
  double poll_interval = 2;
  /// Threads per °C, per °C·s and per °C/s. Unset gains are scaled to the machine.
  std::optional<double> Kp = {};
  std::optional<double> Ki = {};
  std::optional<double> Kd = {};
  /// A rise that would pass the target within this many seconds is cut before it does.
  double lookahead = 5;
  bool verbose = true;
  Sensor sensor = {};
  /// A shell command that prints the temperature, in place of `sensor`.
  std::string sensor_command = {};
  /// Also called on the controller's thread, and must not throw there.
  MessageHandler on_message = {};
};

/// A figure that no reading gave is unset.
struct ThermalSummary {
  /// Readings that were believed.
  std::int64_t samples = 0;
  /// Polls that gave no believable reading.
  std::int64_t blind_samples = 0;
  std::optional<double> temp_mean;
  std::optional<double> temp_max;
  std::optional<double> temp_min;
  /// The share of the readings.
  std::optional<double> time_over_target;
  double threads_mean = 0;
  int threads_min = 0;
  int threads_max = 0;
  /// It never had a reading, or has lost its sensor.
  bool blind = false;
  /// At some time, even `min_threads` stayed over the target.
  bool target_unreachable = false;
  std::optional<std::string> sensor;
  std::vector<std::string> warnings;

  [[nodiscard]] std::string to_json() const;
};

/// Gives the thread count that holds a temperature. Every member may be called from any thread.
class ThermalController {
 public:
  /// Throws OptionError, or NoSensorError if `sensor` names one that is not there.
  explicit ThermalController(const ControllerOptions& options = {});
  ThermalController(const ThermalController&) = delete;
  ThermalController& operator=(const ThermalController&) = delete;
  ~ThermalController();

  /// Reads the sensor once, and then on a thread of its own. Does nothing if it is running.
  void start();
  void stop();

  /// Advances the controller by `dt` seconds, for a loop of your own. Returns the thread count.
  int update(std::optional<double> temperature, double dt);

  [[nodiscard]] int get_threads() const;
  [[nodiscard]] ThermalSummary summary() const;

 private:
  std::unique_ptr<class Regulator> regulator_;
};

}  // namespace batchfit
