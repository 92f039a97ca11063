#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "batchfit/sensor.hpp"
#include "telemetry/thermometer.hpp"

namespace batchfit {

/// Passes on the messages of a thermal run, and keeps its warnings. Thread-safe.
class Notifier {
 public:
  /// Without a `handler`, messages go to stderr.
  Notifier(bool verbose, MessageHandler handler);

  void note(const std::string& text) const;
  /// Only the first warning on a `topic` is given, so a month's run keeps a handful.
  void warn(const std::string& topic, const std::string& text);
  /// Gives the thermometer's caveat, if it has one.
  void warn_of(const Thermometer& thermometer);

  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  bool verbose_;
  MessageHandler handler_;
  mutable std::mutex mutex_;
  std::set<std::string> topics_;
  std::vector<std::string> warnings_;
};

/// How to get a temperature where none was found, as a sentence that names options.
inline constexpr const char* sensor_advice =
    "Name a sensor or a file with `sensor` ('batchfit doctor' lists them; gpu is one too), or a "
    "program that prints the temperature with `sensor_command`.";

/// A first reading, with a few tries. Throws NoSensorError, whose message ends with `other_way`.
double require_reading(Thermometer& thermometer, const Clock& clock, const std::string& other_way);

Clock real_clock();

}  // namespace batchfit
