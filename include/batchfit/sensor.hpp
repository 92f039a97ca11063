#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>

// What the thermal entry points share.
namespace batchfit {

/// Gives °C, or nothing if it cannot tell. A std::exception counts as nothing.
using SensorFunction = std::function<std::optional<double>()>;

/// A function, or a name: one that `batchfit doctor` lists, "gpu", "gpu:N" or the path of a file.
/// The empty name chooses the CPU's sensor.
using Sensor = std::variant<std::string, SensorFunction>;

enum class MessageKind { progress, warning };

/// Takes the lines that would otherwise go to stderr.
using MessageHandler = std::function<void(MessageKind, const std::string&)>;

/// Time in seconds, for simulations.
struct Clock {
  std::function<double()> now;
  std::function<void(double)> sleep;
};

}  // namespace batchfit
