// The kinds of line that a network's program can have. docs/networks.md and networks-cpp.md say
// what each means.
#pragma once

#include <cstdint>

namespace hookproof {

/// The syntax table, the oracle and the C++ subject each have a `switch` over these with no
/// default, so the compiler points to each. Tests find a line that the generator never draws, or
/// that the Python subject neither performs nor says that it lacks.
enum class NetworkLine : std::uint8_t {
  enable,
  disable,
  cycle,
  probe,
  unprobe,
  clone,
  swap,
  load,
  overlap,
  raise,
  run,
  train,
  repeat,
  inspect,
  save,
  /// No search draws this. It makes a refusal of the next line a failure.
  insist,
  /// Chooses the switches with which the model is built and called. It must be the first line.
  configure,

  // The training loop. docs/training.md says what each means.
  forward,
  backward,
  clip,
  step,
  clear,
  resume,

  // Only a network with `is_edited` has these.
  copy,
  write,
  to,
  mode,
  read,
  fit,
  inference,
  overlap_copies,

  // Only an oracle writes these, for a twin.
  /// Makes the two calls of an `overlap`, one after the other.
  both,
  /// Uses the toggle's `reference` in place of its `enable`.
  imitate,
  /// Moves the model to the accelerator, or back. Its gradients go with it, or are discarded.
  place,
  /// Goes on with a fresh build, which gets the buffers that calls have updated.
  renew,
  /// Drops the optimizer and the forwards that await a backward pass, and unless `keep` also the
  /// gradients. The oracle has the subject perform this too.
  forget,
};

}  // namespace hookproof
