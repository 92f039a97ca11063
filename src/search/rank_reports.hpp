#pragma once

#include <vector>

#include "batchfit/search.hpp"

namespace batchfit {

/// What a rank says before each step of a trial.
enum class Wish {
  enough,
  more,
  stop,  ///< The size has failed on this rank, so further steps are wasted or unsafe.
};

/// Whether all the ranks run another step.
bool ranks_go_on(const std::vector<Wish>& wishes);

struct RankReport {
  TrialReport report;
  Wish last_wish = Wish::enough;
};

/// One trial for all the ranks: a failure on any of them, or else the slowest one's steps and the
/// memory of the one with the least room.
TrialReport merge_reports(const std::vector<RankReport>& ranks);

}  // namespace batchfit
