// One thing that a search has learnt. The job that learns it sends it to the others.
#pragma once

#include <string>

#include "properties/engine/search/finding.h"

namespace hookproof {

struct Update {
  enum class Kind : std::uint8_t {
    /// `finding` has just failed, and no earlier one explains that. It is not shrunk yet.
    met,
    /// `finding` explains later failures, as a way to show `program`.
    pattern,
    /// No single program repeats the failure of `finding`.
    unrepeatable,
    finding,
    /// `finding` hangs or eats memory, and is not shrunk yet.
    hang,
    /// `finding` takes the place of the one with `program`.
    shrunk_hang,
    /// These three are about the table's cell with the number `index`. The cause of a failure is
    /// `program`, and the failure is that of `finding`. A refusal is described by `text`.
    cell_failed,
    cell_refused,
    cell_has_gap,
    /// The plan's row with the number `index` has run.
    row_done,
    /// `text` describes a line that was refused.
    refused,
    /// The upstream cause that `text` names has been found, so its excuses apply from now on.
    excused,
    /// The assumed cause that `text` names has excused a difference.
    assumed,
    /// These two are what a Comparison has learnt of `finding`. `text` may name its known bug.
    fixed,
    failing_in_both,
    /// The subject cannot go on, for the reason in `text`.
    broken
  };

  Kind kind = Kind::pattern;
  Finding finding{};
  Program program{};
  std::size_t index = 0;
  std::string text{};
};

}  // namespace hookproof
