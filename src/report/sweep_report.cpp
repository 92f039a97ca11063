#include "report/sweep_report.hpp"

#include <algorithm>

#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"
#include "report/size_table.hpp"
#include "workload/presets.hpp"

namespace batchfit {
namespace {

using Ink = Style::Ink;

std::size_t width_of(const SizeColumn& column) {
  std::size_t width = column.title.size();
  for (const std::string& cell : column.cells) width = std::max(width, cell.size());
  return width + 2;
}

double rate_of(const NamedResult& named) { return named.result.items_per_second.value_or(0); }

}  // namespace

std::string render_size_table(const Result& result, const Style& style) {
  if (result.sizes.empty()) return "";
  SizeColumn sizes{"batch", {}};
  double best_rate = 0;
  for (const SizeSummary& size : result.sizes) {
    sizes.cells.push_back(std::to_string(size.batch_size));
    best_rate = std::max(best_rate, size.items_per_second.value_or(0));
  }
  std::vector<SizeColumn> columns = size_columns(result);
  columns.insert(columns.begin(), sizes);

  // The page and the table on disk have the columns that find no room here.
  constexpr int bar_width = 12;
  constexpr int remark_width = 16;
  const int room = style.columns == 0 ? 200 : style.columns - bar_width - remark_width;
  std::string heading;
  std::vector<std::string> rows(result.sizes.size());
  for (const SizeColumn& column : columns) {
    const std::size_t width = width_of(column);
    if (std::cmp_greater(heading.size() + width, room) && &column > &columns.front() + 1) break;
    heading += formatted("{:>{}}", one_line(column.title), width);
    for (std::size_t index = 0; index < rows.size(); ++index) {
      rows[index] += formatted("{:>{}}", column.cells[index], width);
    }
  }

  std::string text = style.paint(Ink::bold, heading) + "\n";
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const SizeSummary& size = result.sizes[index];
    const std::string chart =
        size.items_per_second ? style.bar(*size.items_per_second / best_rate, bar_width) + " " : "";
    Ink ink = size.batch_size == result.batch_size ? Ink::green : Ink::cyan;
    if (size.outcome != Outcome::ok) ink = size.outcome ? Ink::red : Ink::faint;
    text += rows[index] + "  " + style.paint(ink, trim(chart + remark_on(size, result))) + "\n";
  }
  return text + "\n";
}

std::string render_findings(const Result& result, const Style& style) {
  std::string text;
  for (const Finding& finding : result.findings) {
    text += style.wrap(style.paint(finding.is_problem ? Ink::yellow : Ink::bold,
                                   printable(finding.title))) +
            "\n";
    for (const std::string& part : {finding.evidence, finding.advice}) {
      if (!part.empty()) text += "  " + style.indented(2).wrap(printable(part), "  ") + "\n";
    }
    text += '\n';
  }
  return text;
}

std::optional<std::pair<std::string, std::string>> config_advice(const Result& result) {
  const auto name = result.workload.find("preset");
  if (name == result.workload.end() || result.batch_size == 0 || !result.limited_by)
    return std::nullopt;
  try {
    const Preset& preset = find_preset(name->second);
    return std::pair(preset.config_place,
                     replace_all(preset.config_line, "{batch}", std::to_string(result.batch_size)));
  } catch (const OptionError&) {
    return std::nullopt;  // A later release wrote the result.
  }
}

std::vector<std::string> comparison_titles() {
  return {"answer", "throughput", "latency", "memory", "largest", "result"};
}

std::vector<std::string> comparison_row(const NamedResult& named) {
  const Result& result = named.result;
  const auto size = [](BatchSize value) { return value > 0 ? std::to_string(value) : "-"; };
  return {size(result.batch_size),
          result.items_per_second
              ? formatted("{} {}/s", format_rate(*result.items_per_second), one_line(result.unit))
              : "-",
          result.latency_seconds ? format_seconds(*result.latency_seconds) : "-",
          result.peak_bytes ? format_bytes(*result.peak_bytes) : "-",
          size(result.max_batch_size),
          one_line(named.name)};
}

std::string compare_in_words(const std::vector<NamedResult>& results) {
  const NamedResult& best = *std::ranges::max_element(results, {}, rate_of);
  if (rate_of(best) <= 0) return "None of them has a throughput.";
  std::string text = formatted("{} is the fastest, at batch size {}.", one_line(best.name),
                               best.result.batch_size);
  for (const NamedResult& other : results) {
    if (&other == &best || rate_of(other) <= 0) continue;
    if (other.result.unit != best.result.unit) {
      text +=
          formatted(" {} counts {}, not {}, so its line cannot be compared.", one_line(other.name),
                    one_line(other.result.unit), one_line(best.result.unit));
      continue;
    }
    const auto& ours = best.result.confidence_interval;
    const auto& theirs = other.result.confidence_interval;
    const char* doubt = ours && theirs && theirs->second >= ours->first ? ", within the noise" : "";
    text += formatted(" {} is {:.1f}% slower{}.", one_line(other.name),
                      100 * (1 - rate_of(other) / rate_of(best)), doubt);
  }
  return text;
}

std::string render_comparison(const std::vector<NamedResult>& results, const Style& style) {
  const auto line = [](const std::vector<std::string>& cells) {
    return formatted("{:>7} {:>20} {:>9} {:>9} {:>8}  {}", cells.at(0), cells.at(1), cells.at(2),
                     cells.at(3), cells.at(4), cells.at(5));
  };
  std::string text = style.paint(Ink::bold, line(comparison_titles())) + "\n";
  for (const NamedResult& named : results) text += line(comparison_row(named)) + "\n";
  return text + "\n" + style.wrap(compare_in_words(results)) + "\n";
}

}  // namespace batchfit
