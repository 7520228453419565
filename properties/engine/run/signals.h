// The feedback for a guided search. A mark stands for one thing that a run did: an edge or a line
// of the subject's code, or a situation in the model. A flat chain's edges saturate at once, so it
// is the situations that lead to long chains, high counts and rare neighbours.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "model/chain/hook_action.h"
#include "model/oracles/oracle.h"
#include "model/program/trace.h"

namespace hookproof {

/// It means something only to the build that made it.
using Signal = std::uint32_t;
using Signals = std::vector<Signal>;

inline constexpr Signal code_bit = Signal{1} << 31U;
constexpr bool is_code(Signal emit) { return (emit & code_bit) != 0; }

/// Marks the situations of one run.
class SignalCollector {
 public:
  /// Tells `observer` to tell it too. It must then stay where it is.
  Observer beside(Observer observer);
  void step(const Operation& operation, const Step& actual);
  void line(const Plan& plan, const Step& actual);
  Signals finish() && { return std::move(signals_); }

 private:
  void see(const HookAction& action);
  void follow(std::size_t kind, Outcome outcome);
  void emit(std::initializer_list<std::size_t> parts);

  Signals signals_;
  std::array<std::size_t, 2> earlier_{};
  std::array<std::size_t, operation_keywords.size() + max_syntaxes> counts_{};
};

/// A Library whose code is not compiled derives from this as well.
class Traced {
 public:
  virtual ~Traced() = default;
  [[nodiscard]] virtual bool can_trace() const = 0;
  /// Numbers for the ways through its code since the last call. The first call starts the tracing.
  virtual Signals take_trace() = 0;
};

/// Whether any code here was compiled with -fsanitize-coverage=inline-8bit-counters.
bool has_edge_counters();
/// Adds the code that has run since the last call, and leaves each mark once. `traced` may be null.
void take_code_signals(Traced* traced, Signals& signals);

}  // namespace hookproof
