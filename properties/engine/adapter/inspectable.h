// What the engine asks of a Subject whose modules are hookproof's own. It is not public: a Python
// adapter gets it from its host.
#pragma once

#include <optional>
#include <string>

#include "hookproof/adapter.h"

namespace hookproof {

/// One thing about a module that is not as it is without hooks.
struct ObservedChange {
  ModuleId module = 0;
  /// Such as `training` or `weight.requires_grad`.
  std::string what;
  std::string expected;
  std::string actual;
};

/// A Subject derives from this as well.
class InspectableSubject {
 public:
  virtual ~InspectableSubject() = default;
  /// Compares the modules with how they were built: their mode, weights, buffers and attributes.
  virtual std::optional<ObservedChange> left_behind() = 0;
  /// Runs a backward pass from the output of the latest call, which had gradients on.
  virtual std::optional<ObservedChange> wrong_gradient() = 0;
  /// Does the part of the destruction that can throw.
  virtual void close() {}
};

}  // namespace hookproof
