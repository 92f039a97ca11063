#include "report/size_table.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "analysis/summary.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"

namespace batchfit {

std::vector<SizeColumn> size_columns(const Result& result) {
  std::vector<SizeColumn> columns;
  const auto add = [&](std::string title, const auto& figure, const auto& format) {
    SizeColumn column{std::move(title), {}};
    bool known = false;
    for (const SizeSummary& size : result.sizes) {
      const auto value = std::invoke(figure, size);
      column.cells.push_back(value ? format(*value) : "-");
      known = known || value;
    }
    if (known) columns.push_back(std::move(column));
  };
  const auto usage = [](auto field) {
    return [field](const SizeSummary& size) { return usage_at(size).*field; };
  };
  const auto with = [](const char* unit) {
    return [unit](double value) { return formatted("{:.0f}{}", value, unit); };
  };
  const auto margin = [](const SizeSummary& size) -> std::optional<double> {
    if (!size.confidence_interval || !size.items_per_second) return std::nullopt;
    const auto [low, high] = *size.confidence_interval;
    return (high - low) / 2 / *size.items_per_second;
  };
  const bool on_gpu = any_on_gpu(result.sizes);

  add(result.unit + "/s", &SizeSummary::items_per_second, format_rate);
  add("+/-", margin, [](double share) { return formatted("{:.1f}%", 100 * share); });
  add("latency", &SizeSummary::latency_seconds, format_seconds);
  add(on_gpu ? "GPU mem" : "memory", on_gpu ? gpu_bytes : memory_bytes, format_bytes);
  add("GPU", usage(&Usage::average_gpu_percent), with("%"));
  add("mem util", usage(&Usage::average_memory_percent), with("%"));
  add("CPU", usage(&Usage::average_cpu_percent), with("%"));
  add("power", usage(&Usage::average_watts), with(" W"));
  add("temp", usage(&Usage::max_celsius), with(" C"));
  add("J/item", &SizeSummary::joules_per_item, format_rate);
  return columns;
}

std::vector<std::string> size_remarks(const Result& result) {
  std::map<BatchSize, std::string_view> parts{{result.batch_size, "answer"}};
  if (result.fastest_batch_size) parts.emplace(*result.fastest_batch_size, "fastest");
  for (const Finding& finding : result.findings) {
    if (finding.kind == "tie") parts.emplace(finding.batch_size, "ties");
    if (finding.kind == "degradation") parts.emplace(finding.batch_size, "degrades");
  }
  const char* unrun = result.limited_by || result.batch_size == 0 ? "skipped" : "not run yet";
  std::vector<std::string> remarks;
  for (const SizeSummary& size : result.sizes) {
    if (size.outcome == Outcome::ok) {
      remarks.emplace_back(parts[size.batch_size]);
    } else {
      remarks.emplace_back(size.outcome ? to_string(*size.outcome) : unrun);
    }
  }
  return remarks;
}

}  // namespace batchfit
