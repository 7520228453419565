// Coverage for a library whose code is not compiled with counters. This is not public.
#pragma once

#include <cstdint>
#include <vector>

namespace hookproof {

/// A Library that can trace its own code derives from this as well.
class Traced {
 public:
  virtual ~Traced() = default;
  [[nodiscard]] virtual bool can_trace() const = 0;
  /// Returns a number for each step from line to line that its code has taken since the last call.
  /// The first call starts the tracing.
  virtual std::vector<std::uint32_t> take_trace() = 0;
};

}  // namespace hookproof
