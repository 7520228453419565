#include "model/oracles/training.h"

namespace hookproof {

/// A gradient scaler unscales once in a step, so only a `step` may follow a `clip`.
bool TrainingLoop::allows(const Statement& line) const {
  using enum Gradients;
  switch (line.kind()) {
    case NetworkLine::forward: return gradients_ != clipped;
    case NetworkLine::backward: return is_pending();
    case NetworkLine::clip: return !is_pending() && gradients_ == fresh;
    case NetworkLine::step: return !is_pending() && (gradients_ == fresh || gradients_ == clipped);
    case NetworkLine::clear: return gradients_ == fresh || gradients_ == used;
    case NetworkLine::resume: return has_optimizer_ && is_between_steps();
    default: return true;
  }
}

bool TrainingLoop::take(Statement& line, bool is_inexact) {
  using enum Gradients;
  if (!allows(line)) return false;
  switch (line.kind()) {
    case NetworkLine::forward:
      if (pending_++ == 0) is_pending_without_sync_ = line.has("nosync");
      line.set("nosync", is_pending_without_sync_ ? "nosync" : "");
      magnifying_steps_ = steps_after_long_sums_;
      has_optimizer_ = true;
      break;
    case NetworkLine::backward:
      has_long_sums_ = has_long_sums_ || pending_ > 1 || gradients_ != none;
      gradients_ = is_pending_without_sync_ ? unsynchronised : fresh;
      pending_ = 0;
      break;
    case NetworkLine::clip:
      has_long_sums_ = has_optimizer_ = true;
      gradients_ = clipped;
      break;
    case NetworkLine::step:
      has_long_sums_ = has_long_sums_ || is_inexact;
      if (has_long_sums_) ++steps_after_long_sums_;
      has_optimizer_ = true;
      gradients_ = line.has("keep") ? used : none;
      break;
    case NetworkLine::forget:
      pending_ = 0;
      has_optimizer_ = false;
      gradients_ = line.has("keep") && gradients_ != none ? fresh : none;
      break;
    default: gradients_ = none;
  }
  return true;
}

}  // namespace hookproof
