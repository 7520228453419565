// Every program up to a length, over a small alphabet, shortest first. No two are merged because
// the model's states are equal, since the bugs live in state that the model lacks. No call is
// forced and nothing is reordered, since stale caches depend on both.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "properties/engine/run/search_stats.h"

namespace hookproof {

class Enumeration {
 public:
  /// Beyond these a count could overflow, and no run would end.
  static constexpr std::size_t deepest = 11;
  static constexpr std::size_t max_modules = 4;

  /// One linear module, or a sequential with linear children. The rules must have probes.
  Enumeration(const Rules& rules, std::size_t modules, std::size_t depth);

  /// Steps to the next program. False after the last.
  bool advance();
  [[nodiscard]] Program program() const;

  /// Of all its programs, by a recurrence that shares no code with advance().
  [[nodiscard]] std::size_t count() const;
  /// In words, to be printed with any claim.
  [[nodiscard]] std::string alphabet() const;

  /// Every `shards`th program, from the `shard`th on.
  [[nodiscard]] Sequence sequence(std::size_t shard = 0, std::size_t shards = 1) const;

 private:
  std::vector<Module> modules_;
  std::size_t depth_;
  /// A step is one of these, or else the removal of one of the hooks that are there.
  std::vector<Operation> adds_;
  std::vector<Operation> others_;
  bool removes_from_root_;
  /// Each step's index among those.
  std::vector<std::size_t> choices_;
};

}  // namespace hookproof
