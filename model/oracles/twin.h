// The one rule for a network's twin: it repeats whatever has changed the model's weights, and has
// only the toggles that are meant to change results.
//
// Lines that have changed nothing are left out. So most twins are a fresh build and a few `enable`
// lines, many programs share them, and a fault in a `disable` cannot reach them.
#pragma once

#include <optional>
#include <vector>

#include "model/program/operation.h"

namespace hookproof {

class TwinHistory {
 public:
  /// The lines `enable`, `imitate` and `place`, which set a fresh build up for a comparison.
  using Setup = std::vector<Operation>;

  /// Until this is called, the twin loses a toggle by passing what calls have updated on to a fresh
  /// build. But edits and training change a toggle's own tensors too, and only the toggle can put
  /// those back. So from here on the twin disables its toggles.
  void keep_the_model() { disables_ = true; }
  [[nodiscard]] bool keeps_the_model() const { return disables_; }

  /// Returns the lines that give a fresh build the model's weights and that setup.
  [[nodiscard]] std::vector<Operation> lines_for(const Setup& setup) const;
  /// Whether those lines end in a fresh build, which loses the state of the twin's toggles.
  [[nodiscard]] bool renews_for(const Setup& setup) const;
  [[nodiscard]] bool empty() const { return lines_.empty(); }

  /// Brings the history up to that setup.
  void reach(Setup setup);
  /// Adds a line that changes the model. If it changes the setup too, `after` is the new one.
  void add(const Operation& line, std::optional<Setup> after = {});
  /// Makes the next twin a fresh build, even if it has the same toggles.
  void drop_setup();

 private:
  [[nodiscard]] bool extends(const Setup& setup) const;
  /// A reference cannot be disabled. Where `setup` has none for a toggle that the history imitates,
  /// this makes the history enable the toggle itself. That holds for good, so `setup` then does
  /// too.
  void agree_on_references(Setup& setup);

  bool disables_ = false;
  std::vector<Operation> lines_;
  /// What is in force at the end of `lines_`.
  Setup setup_;
};

}  // namespace hookproof
