#include "workload/step_marks.hpp"

#include <algorithm>
#include <utility>

#include "core/quantities.hpp"
#include "core/text.hpp"

namespace batchfit {

StepMarks::StepMarks(const std::string& pattern) : pattern_(pattern, "until_regex") {}

void StepMarks::begin_run(std::int64_t wanted) {
  wanted_ = wanted;
  splitters_ = {};
  line_is_counted_ = {};
  marks_.clear();
}

void StepMarks::feed(Stream stream, std::string_view chunk, double now) {
  const std::size_t index = stream == Stream::out ? 0 : 1;
  bool& is_counted = line_is_counted_.at(index);
  splitters_.at(index).feed(chunk, [&](std::string_view line) {
    if (!std::exchange(is_counted, false)) read(line, now);
  });
  const std::string_view begun = splitters_.at(index).unfinished();
  is_counted = is_counted || (!begun.empty() && read(begun, now));
}

bool StepMarks::read(std::string_view line, double now) {
  if (count() >= wanted_) return false;
  const std::string plain = strip_escapes(line);
  if (!pattern_.matches(plain)) return false;

  // A bar redraws at its own pace, so its count tells how many steps lie between two redraws.
  static const Regex bar_count(R"((\d+)(?:/\d+|it) \[\d+:\d\d)", "");
  const auto named = pattern_.named_capture(plain, "step");
  const auto step = parse_integer(named ? *named : bar_count.last_capture(plain).value_or(""));
  const bool is_repeat = named && step && !marks_.empty() && marks_.back().step == step;
  if (!is_repeat) marks_.push_back({now, step});
  return true;
}

// A bar over epochs stands still while its steps are redrawn.
bool StepMarks::has_step_numbers() const {
  std::int64_t advances = 0;
  for (std::size_t index = 1; index < marks_.size(); ++index) {
    if (!marks_[index].step || !marks_[index - 1].step) return false;
    advances += marks_[index].step > marks_[index - 1].step ? 1 : 0;
  }
  return advances > 0 && 3 * advances >= count() - 1;
}

std::vector<double> StepMarks::step_seconds() const {
  if (marks_.size() < 2) return {};
  const bool numbered = has_step_numbers();
  std::vector<double> seconds;
  double total_seconds = 0;
  double total_steps = 0;
  bool came_together = false;
  const Mark* last = &marks_.front();
  for (const Mark& mark : marks_) {
    const auto steps =
        numbered ? static_cast<double>(mark.step.value_or(0) - last->step.value_or(0)) : 1;
    if (&mark == last || steps == 0) continue;
    const double gap = mark.moment - std::exchange(last, &mark)->moment;
    if (steps < 0) continue;
    constexpr double shortest_gap = 0.001;
    came_together = came_together || gap < shortest_gap;
    seconds.push_back(gap / steps);
    total_seconds += gap;
    total_steps += steps;
  }
  // Lines that were read in one piece have one moment, so only their average is known.
  if (total_seconds <= 0) return {};
  if (came_together) std::ranges::fill(seconds, total_seconds / total_steps);
  return seconds;
}

}  // namespace batchfit
