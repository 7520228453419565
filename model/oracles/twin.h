// The one rule for a network's twin: it repeats whatever has changed the model's weights, and has
// only the toggles that are meant to change results.
//
// Lines that have changed nothing are left out. So most twins are a fresh build and a few `enable`
// lines, many programs share them, and a fault in a `disable` cannot reach them.
#pragma once

#include <vector>

#include "model/program/operation.h"

namespace hookproof {

class TwinHistory {
 public:
  /// The lines `enable`, `imitate` and `place`, which set a fresh build up for a comparison.
  using Setup = std::vector<Operation>;

  /// In an edited network a toggle's own tensors are trained too, and only the toggle can put them
  /// back. So there the twin disables its toggles. In any other, it passes what calls have updated
  /// on to a fresh build.
  explicit TwinHistory(bool is_edited) : disables_(is_edited) {}

  /// Returns the lines that give a fresh build the model's weights and that setup.
  [[nodiscard]] std::vector<Operation> lines_for(const Setup& setup) const;
  /// Whether those lines end in a fresh build, which loses the state of the twin's toggles.
  [[nodiscard]] bool renews_for(const Setup& setup) const;
  [[nodiscard]] bool empty() const { return lines_.empty(); }

  /// Brings the history up to that setup.
  void reach(const Setup& setup);
  /// Adds a line that changes the model, after which the twin has the setup `after`.
  void add(const Operation& line, const Setup& after);
  /// Makes the next twin a fresh build, even if it has the same toggles.
  void drop_setup();

 private:
  [[nodiscard]] bool extends(const Setup& setup) const;

  bool disables_;
  std::vector<Operation> lines_;
  /// What is in force at the end of `lines_`.
  Setup setup_;
};

}  // namespace hookproof
