// Where a network's training loop stands, and which of the loop's lines make sense there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/program/statement.h"

namespace hookproof {

class TrainingLoop {
 public:
  /// Takes a `forward`, `backward`, `clip`, `step`, `clear`, `resume` or `forget`. Returns false if
  /// no sound loop would have that line here. Forwards that share a backward pass also share their
  /// `nosync`, so this may change the line. `is_inexact` says that a toggle with a tolerance has
  /// been on. Its errors count as those of long sums once a step carries them into the weights.
  bool take(Statement& line, bool is_inexact = false);
  /// Notes gradients that have come in another way. Ranks add those to earlier ones in another
  /// order than one process does.
  void note_gradients(bool is_on_ranks) {
    has_long_sums_ = has_long_sums_ || (is_on_ranks && gradients_ != Gradients::none);
    gradients_ = Gradients::fresh;
  }

  /// Whether a forward awaits its backward pass.
  [[nodiscard]] bool is_pending() const { return pending_ > 0; }
  [[nodiscard]] bool is_between_steps() const {
    return !is_pending() && gradients_ == Gradients::none;
  }
  [[nodiscard]] bool is_unsynchronised() const { return gradients_ == Gradients::unsynchronised; }
  [[nodiscard]] bool has_optimizer() const { return has_optimizer_; }
  /// Whether there has been a sum of three terms or more, whose order a toggle may rightly change.
  [[nodiscard]] bool has_long_sums() const { return has_long_sums_; }
  /// The steps between the first of those sums and the latest forward. Each magnifies its error.
  [[nodiscard]] std::size_t magnifying_steps() const { return magnifying_steps_; }

 private:
  enum class Gradients : std::uint8_t { none, unsynchronised, fresh, clipped, used };

  [[nodiscard]] bool allows(const Statement& line) const;

  std::size_t pending_ = 0;
  bool is_pending_without_sync_ = false;
  Gradients gradients_ = Gradients::none;
  bool has_optimizer_ = false;
  bool has_long_sums_ = false;
  std::size_t steps_after_long_sums_ = 0;
  std::size_t magnifying_steps_ = 0;
};

}  // namespace hookproof
