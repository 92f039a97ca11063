#include "telemetry/amdgpu.hpp"

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "core/quantities.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"

namespace batchfit {
namespace {

namespace fs = std::filesystem;

std::optional<double> scaled(const fs::path& file, double divisor = 1) {
  const auto value = parse_integer(read_kernel_file(file));
  return value ? std::optional(static_cast<double>(*value) / divisor) : std::nullopt;
}

class AmdGpu final : public Gpu {
 public:
  explicit AmdGpu(const fs::path& card) : Gpu(identify(card)), device_(card / "device") {}

  GpuReading read_memory() override {
    const auto total = parse_integer(read_kernel_file(device_ / "mem_info_vram_total"));
    const auto used = parse_integer(read_kernel_file(device_ / "mem_info_vram_used"));
    // Reads also fail for a moment during a reset or a suspend.
    if (std::error_code ignored; !total) lost_ = !fs::exists(device_, ignored);
    if (!total || !used || *total <= 0) return {};
    return {
        .used_bytes = used, .free_bytes = std::max<Bytes>(0, *total - *used), .total_bytes = total};
  }

  GpuReading read() override {
    GpuReading reading = read_memory();
    reading.busy_percent = scaled(device_ / "gpu_busy_percent");
    reading.memory_busy_percent = scaled(device_ / "mem_busy_percent");
    // Its number changes after a reset.
    for (const fs::path& sensors : entries_of(device_ / "hwmon")) {
      const auto either = [&](const char* first, const char* second, double divisor) {
        const auto value = scaled(sensors / first, divisor);
        return value ? value : scaled(sensors / second, divisor);
      };
      reading.celsius = either("temp1_input", "temp2_input", 1e3);
      reading.watts = either("power1_average", "power1_input", 1e6);
      reading.core_mhz = scaled(sensors / "freq1_input", 1e6);
      reading.memory_mhz = scaled(sensors / "freq2_input", 1e6);
    }
    return reading;
  }

  [[nodiscard]] bool is_lost() const override { return lost_; }

 private:
  static Identity identify(const fs::path& card) {
    const std::string name = one_line(read_kernel_file(card / "device/product_name"));
    const std::string id = one_line(read_kernel_file(card / "device/unique_id"));
    return {name.empty() ? "AMD GPU (" + card.filename().string() + ")" : name,
            id.empty() ? "" : "GPU-" + id, "amdgpu"};
  }

  fs::path device_;
  bool lost_ = false;
};

}  // namespace

Gpus find_amd_gpus() {
  std::vector<std::tuple<fs::path, std::int64_t, fs::path>> cards;
  for (const fs::path& card : entries_of(sysfs_path("/sys/class/drm"))) {
    constexpr std::string_view prefix = "card";
    const std::string name = card.filename().string();
    // Connectors such as card0-DP-1 are listed too.
    const auto number =
        name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
    std::error_code ignored;
    if (number && (fs::exists(card / "device/mem_info_vram_total", ignored) ||
                   fs::exists(card / "device/gpu_busy_percent", ignored))) {
      cards.emplace_back(fs::canonical(card / "device", ignored).filename(), *number, card);
    }
  }
  std::ranges::sort(cards);
  Gpus gpus;
  for (const auto& [address, number, card] : cards) gpus.push_back(std::make_shared<AmdGpu>(card));
  return gpus;
}

}  // namespace batchfit
