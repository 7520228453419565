// Every program up to a length, over a small alphabet, shortest first. Two programs that reach the
// same state in the model both run, because bugs live in state that the model lacks. Calls may
// stand anywhere or be missing, because a stale cache depends on when the calls come.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "properties/engine/generate/generate.h"

namespace hookproof {

class Enumeration {
 public:
  /// Beyond these a count could overflow, and no run would end.
  static constexpr std::size_t deepest = 11;
  static constexpr std::size_t max_modules = 4;

  /// The programs have one linear module, or a sequential with linear children. The subject must
  /// support probe hooks.
  Enumeration(const Rules& rules, std::size_t modules, std::size_t depth);

  /// Steps to the next program. Returns false after the last.
  bool advance();
  [[nodiscard]] Program program() const;

  /// Counts all programs, by a recurrence that shares no code with advance().
  [[nodiscard]] std::size_t count() const;
  /// Describes the operations that are used. A report prints this with its result.
  [[nodiscard]] std::string alphabet() const;

  /// Returns every `shards`th program, from the `shard`th on.
  [[nodiscard]] Sequence sequence(std::size_t shard = 0, std::size_t shards = 1) const;

 private:
  std::vector<Module> modules_;
  std::size_t depth_;
  /// A step is one of these, or else the removal of one of the hooks that are there.
  std::vector<Operation> adds_;
  std::vector<Operation> others_;
  bool removes_from_root_;
  /// For each step of the present program, its index among those choices.
  std::vector<std::size_t> choices_;
};

}  // namespace hookproof
