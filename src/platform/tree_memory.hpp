#pragma once

#include <memory>
#include <optional>

#include "batchfit/types.hpp"
#include "platform/process.hpp"

namespace batchfit {

class MemoryFollower;

/// Follows the resident memory of a process tree. Pages that its processes share count once, and
/// a spike between two samples is recovered from the kernel's high-water marks.
class TreeMemory {
 public:
  static TreeMemory of_descendants(ProcessId ancestor);
  static TreeMemory of_this_process();
  TreeMemory(TreeMemory&& other) noexcept;
  TreeMemory& operator=(TreeMemory&& other) noexcept;
  ~TreeMemory();

  void sample();
  /// Starts a new peak from what is held now.
  void reset_peak();
  /// Accounts for what a process gained between its last sample and its exit.
  void note_final_peak(Bytes largest_process_bytes);

  /// Unset until a process has been seen, and where the system cannot vouch for a peak.
  [[nodiscard]] std::optional<Bytes> peak_bytes() const;
  [[nodiscard]] Bytes current_bytes() const;
  /// What the peak has reached for certain, also where it is unknown.
  [[nodiscard]] Bytes least_peak_bytes() const { return peak_bytes().value_or(current_bytes()); }
  /// When to sample again: sooner as the tree nears `limit`, later if sampling is costly.
  [[nodiscard]] double seconds_to_next_sample(std::optional<Bytes> limit) const;

 private:
  explicit TreeMemory(std::unique_ptr<MemoryFollower> state);
  std::unique_ptr<MemoryFollower> state_;
};

}  // namespace batchfit
