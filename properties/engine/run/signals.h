// The feedback for a guided search. A signal stands for one thing that a run did: it took an edge
// or a line of the subject's code, or it reached a situation in the model. A registry's few edges
// are all covered at once, so it is the situations that lead to long chains and rare neighbours.
// Reports and campaign folders call signals marks.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "model/chain/hook_action.h"
#include "model/oracles/oracle.h"
#include "properties/engine/subject/inspectable.h"

namespace hookproof {

/// A signal's number means something only to the build that made it.
using Signal = std::uint32_t;
using Signals = std::vector<Signal>;

inline constexpr Signal code_bit = Signal{1} << 31U;
constexpr bool is_code(Signal signal) { return (signal & code_bit) != 0; }

/// Collects the signals for the situations of one run.
class SignalCollector {
 public:
  /// Returns an observer that tells both this collector and `observer`. The collector must not move
  /// while that is in use.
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

/// Whether any code here was compiled with -fsanitize-coverage=inline-8bit-counters.
bool has_edge_counters();
/// Adds the code signals since the last call, and removes duplicates. `traced` may be null.
void take_code_signals(Traced* traced, Signals& signals);

}  // namespace hookproof
