#include "run/notifier.hpp"

#include <chrono>
#include <thread>
#include <utility>

#include "batchfit/errors.hpp"
#include "platform/system.hpp"
#include "report/style.hpp"

namespace batchfit {
namespace {

void to_stderr(MessageKind kind, const std::string& text) {
  write_text(stderr,
             (kind == MessageKind::warning ? "batchfit: warning: " : "batchfit: ") + text + "\n");
}

}  // namespace

Notifier::Notifier(bool verbose, MessageHandler handler)
    : verbose_(verbose), handler_(handler ? std::move(handler) : to_stderr) {}

void Notifier::note(const std::string& text) const {
  if (verbose_) handler_(MessageKind::progress, text);
}

void Notifier::warn(const std::string& topic, const std::string& text) {
  {
    const std::scoped_lock lock(mutex_);
    if (!topics_.insert(topic).second) return;
    warnings_.push_back(text);
  }
  handler_(MessageKind::warning, text);
}

void Notifier::warn_of(const Thermometer& thermometer) {
  if (const auto caveat = thermometer.caveat()) warn("caveat", *caveat);
}

std::vector<std::string> Notifier::warnings() const {
  const std::scoped_lock lock(mutex_);
  return warnings_;
}

double require_reading(Thermometer& thermometer, const Clock& clock, const std::string& other_way) {
  constexpr int tries = 5;
  const double deadline = clock.now() + 2;
  for (int attempt = 0; attempt < tries && clock.now() < deadline; ++attempt) {
    if (const auto celsius = thermometer.read()) return *celsius;
    clock.sleep(0.05);
  }
  throw NoSensorError(thermometer.problem() + " " + sensor_advice + " " + other_way);
}

Clock real_clock() {
  return {now_seconds, [](double seconds) {
            std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
          }};
}

}  // namespace batchfit
