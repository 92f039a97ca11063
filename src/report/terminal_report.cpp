#include "report/terminal_report.hpp"

#include <algorithm>
#include <map>

#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "report/sweep_report.hpp"

namespace batchfit {
namespace {

using Ink = Style::Ink;

// All the trials of one size.
struct Row {
  Outcome outcome = Outcome::ok;
  std::int64_t steps = 0;
  std::optional<double> seconds;
  std::optional<double> rate;
  std::optional<Bytes> peak_bytes;
};

std::map<BatchSize, Row> summarize(const Result& result) {
  std::map<BatchSize, Row> rows;
  std::map<BatchSize, std::vector<double>> seconds;
  std::map<BatchSize, std::vector<double>> rates;
  for (const Trial& trial : result.trials) {
    Row& row = rows[trial.batch_size];
    row.outcome = trial.outcome;
    row.steps += trial.steps;
    row.peak_bytes = std::max(row.peak_bytes, trial.peak_bytes);
    if (trial.seconds) seconds[trial.batch_size].push_back(*trial.seconds);
    if (trial.items_per_second) rates[trial.batch_size].push_back(*trial.items_per_second);
  }
  for (const auto& [size, values] : seconds) rows[size].seconds = median(values);
  for (const auto& [size, values] : rates) rows[size].rate = median(values);
  // The answer's row shows the same rate as the recommendation, and the step time that goes with
  // it.
  if (result.items_per_second) {
    Row& row = rows[result.batch_size];
    if (row.seconds && row.rate) *row.seconds *= *row.rate / *result.items_per_second;
    row.rate = result.items_per_second;
  }
  return rows;
}

std::string roles(BatchSize size, const Result& result) {
  std::string text;
  const auto add = [&](bool applies, std::string_view role) {
    if (applies) text.append(text.empty() ? "" : ", ").append(role);
  };
  add(size == result.batch_size && result.limited_by, "answer");
  add(size == result.fastest_batch_size, "fastest");
  add(size == result.max_batch_size, "largest");
  return text;
}

int bar_width(const Result& result, const Style& style) {
  constexpr int figure_columns = 47;
  std::size_t longest_role = 0;
  for (const BatchSize size : {result.batch_size, result.max_batch_size}) {
    longest_role = std::max(longest_role, roles(size, result).size());
  }
  const int room = style.columns - figure_columns - static_cast<int>(longest_role);
  return style.columns == 0 ? 20 : std::clamp(room, 5, 30);
}

std::string render_row(BatchSize size, const Row& row, double best_rate, const Result& result,
                       const Style& style) {
  const std::string figures =
      formatted("{:>7} {:>10} {:>9} {:>9} {:>5}  ", size, row.rate ? format_rate(*row.rate) : "-",
                row.seconds ? format_seconds(*row.seconds) : "-",
                row.peak_bytes ? format_bytes(*row.peak_bytes) : "-", row.steps);
  if (row.outcome != Outcome::ok) return figures + style.paint(Ink::red, to_string(row.outcome));
  const int width = bar_width(result, style);
  const std::string role = roles(size, result);
  std::string chart = row.rate && best_rate > 0 ? style.bar(*row.rate / best_rate, width) : "";
  chart = role.empty() ? std::string(trim(chart)) : chart + " " + role;
  return figures + style.paint(size == result.batch_size ? Ink::green : Ink::cyan, chart);
}

std::string render_figures(const Result& result) {
  std::string text;
  if (result.items_per_second)
    text += format_rate(*result.items_per_second) + " " + one_line(result.unit) + "/s";
  if (const auto& interval = result.confidence_interval) {
    text +=
        formatted(" (95%: {} to {})", format_rate(interval->first), format_rate(interval->second));
  }
  if (result.latency_seconds) {
    text += (text.empty() ? "" : ", ") + format_seconds(*result.latency_seconds) +
            (result.goal == Goal::sweep ? " a batch" : " a step");
  }
  if (result.peak_bytes && result.goal != Goal::sweep)
    text += (text.empty() ? "" : ", ") + format_bytes(*result.peak_bytes) + " at peak";
  return text.empty() ? "it ran and passed." : text + ".";
}

}  // namespace

std::string render_trials(const Result& result, const Style& style) {
  std::string text;
  for (const auto& [name, value] : result.workload) {
    const std::string label = style.paint(Ink::faint, replace_all(printable(name), "_", " ") + ":");
    text += (name == "log_file" ? label + " " + printable(value)
                                : style.wrap(label + " " + printable(value), "  ")) +
            "\n";
  }
  if (result.goal == Goal::sweep) {
    return text + (text.empty() ? "" : "\n") + render_size_table(result, style) +
           render_findings(result, style);
  }
  const std::map<BatchSize, Row> rows = summarize(result);
  if (rows.empty()) return text;

  double best_rate = 0;
  for (const auto& [size, row] : rows) {
    if (row.outcome == Outcome::ok) best_rate = std::max(best_rate, row.rate.value_or(0));
  }
  if (!text.empty()) text += '\n';
  text += style.paint(Ink::bold, formatted("{:>7} {:>10} {:>9} {:>9} {:>5}  throughput", "batch",
                                           "items/s", "step", "peak", "steps"));
  for (const auto& [size, row] : rows) {
    text += "\n" + render_row(size, row, best_rate, result, style);
  }
  return text + "\n\n";
}

std::string render_warning(std::string_view warning, const Style& style) {
  return style.wrap(style.paint(Ink::yellow, "Warning:") + " " + printable(warning), "  ");
}

std::string render_warnings(const Result& result, const Style& style) {
  std::string text;
  for (const std::string& warning : result.warnings) text += render_warning(warning, style) + "\n";
  return text.empty() ? text : text + "\n";
}

std::string render_recommendation(const Result& result, const Style& style) {
  const auto config = config_advice(result);
  const std::string headline = formatted(
      "{} batch size {}:", result.interrupted || !result.limited_by ? "Best so far is" : "Use",
      result.batch_size);
  return style.wrap(style.paint(Ink::bold, headline) + " " + render_figures(result)) + "\n" +
         style.wrap(printable(result.reason)) + "\n" +
         (config ? formatted("\n{}\n{}\n", config->first, config->second) : "");
}

std::string render_report(const Result& result, const Style& style) {
  return render_trials(result, style) + render_warnings(result, style) +
         (result.batch_size > 0 ? render_recommendation(result, style) : "");
}

}  // namespace batchfit
