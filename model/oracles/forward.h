// The forward that the first lines of a compile program write. A compiler's faults depend on how
// tensors flow past its graph breaks and branches, so each line is tagged with its part in that
// flow. docs/gradients.md defines the tags.
#pragma once

#include <span>
#include <vector>

#include "model/oracles/oracle.h"

namespace hookproof {

struct Forward {
  struct Line {
    /// False if the line has no effect, like an `end` with no open block.
    bool acts = false;
    Tags tags{};
  };

  /// One for each of the program's lines before its first `hook`, `guard`, `compile` or `evaluate`.
  std::vector<Line> lines{};
  /// Whether a tracer meets a `tap` when the input is positive, and when it is negative. It follows
  /// both branches of a condition on a tensor, and one branch of any other condition.
  bool taps_if_positive = false;
  bool taps_if_negative = false;
  /// Some `tap` has the tag `displaced`.
  bool displaces_tap = false;
};

/// `program` has only compile lines. Those past limits::lines are not read.
Forward analyse_forward(std::span<const Operation> program);

}  // namespace hookproof
