#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// The kernel's temperature sensors: hwmon channels and thermal zones.
namespace batchfit {

/// How well a sensor stands for the CPU, the best first.
enum class SensorRank { package, core, cpu_zone, board, last_resort, not_cpu };

struct HeatSensor {
  /// The hwmon driver, or the zone's type.
  std::string driver;
  /// Such as "Tctl" or "temp1". Empty for a zone.
  std::string label;
  std::filesystem::path file;
  SensorRank rank = SensorRank::not_cpu;

  /// "driver/label", which holds when the kernel numbers its devices anew.
  [[nodiscard]] std::string name() const;
  /// Unset if it fails, is impossible, or the file is now another device's.
  [[nodiscard]] std::optional<double> read() const;
};

/// Reads no temperature, since that wakes a sleeping disk.
std::vector<HeatSensor> list_heat_sensors();

/// Those of the best rank that has a working one. The hottest of them is the CPU's temperature.
std::vector<HeatSensor> choose_cpu_sensors(const std::vector<HeatSensor>& sensors);

/// A sentence on why the `chosen` sensors may mislead.
std::optional<std::string> caveat_on(const std::vector<HeatSensor>& chosen);

struct SensorInventory {
  struct Entry {
    HeatSensor sensor;
    std::optional<double> celsius;
    bool used;
  };

  std::vector<Entry> sensors;
  std::optional<std::string> caveat;
};

/// Reads every sensor.
SensorInventory survey_sensors();

/// Those with this name, driver or label, in any letter case.
std::vector<HeatSensor> sensors_named(const std::vector<HeatSensor>& sensors,
                                      const std::string& name);

}  // namespace batchfit
