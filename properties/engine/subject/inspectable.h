// Further checks on a Subject whose modules hookproof has built. This is not public. Every Python
// adapter gets these checks, because the Python package builds its modules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hookproof/adapter.h"

namespace hookproof {

/// One way in which a module is not as it would be without hooks.
struct ObservedChange {
  ModuleId module = 0;
  /// Such as `training` or `weight.requires_grad`.
  std::string what;
  std::string expected;
  std::string actual;
};

/// A Subject that offers these checks derives from this as well.
class InspectableSubject {
 public:
  virtual ~InspectableSubject() = default;
  /// Returns the first change to the modules' mode, weights, buffers or attributes since they were
  /// built.
  virtual std::optional<ObservedChange> left_behind() = 0;
  /// Runs a backward pass from the output of the latest call, which had gradients on. Returns the
  /// first gradient that differs from that of the same layers without hooks.
  virtual std::optional<ObservedChange> wrong_gradient() = 0;
  /// Does the part of the destruction that can throw.
  virtual void close() {}
};

/// How much of a model's own code has run while a toggle was on.
struct Coverage {
  /// The names of its files. It is empty if nothing was measured.
  std::string files{};
  std::size_t statements = 0;
  std::size_t ran = 0;
  /// Each branch and each function that never ran, with its place and its first line.
  std::vector<std::string> never_ran{};
};

/// Coverage for a library whose code is not compiled with counters. This is not public.
/// A Library that can trace its own code derives from this as well.
class Traced {
 public:
  virtual ~Traced() = default;
  [[nodiscard]] virtual bool can_trace() const = 0;
  /// Returns a number for each step from line to line that its code has taken since the last call.
  /// The first call starts the tracing.
  virtual std::vector<std::uint32_t> take_trace() = 0;
  /// Covers all workers so far. Only a subject that is one network measures it.
  [[nodiscard]] virtual Coverage coverage() const { return {}; }
};

}  // namespace hookproof
