// The one shrinker, for programs from any source.
#pragma once

#include <cstddef>
#include <functional>
#include <unordered_set>

#include "properties/engine/shrink/pass.h"

namespace hookproof {

/// A lazy sequence of simpler programs. They have fewer operations, flags, names or modules, or say
/// the same in a preferred form, so that different programs with one cause tend to end up alike.
/// The largest cuts come first. Each candidate is well formed, and none comes twice.
class Candidates {
 public:
  /// With a network, they also use its earlier calls, modules and choices in place of later ones.
  explicit Candidates(Program program, const NetworkInfo* network = nullptr);
  /// The running pass refers to this object, so it cannot move.
  Candidates(Candidates&&) = delete;

  /// Makes the next candidate, or returns null at the end. It is valid until the next call.
  const Program* next();
  /// Says that the latest candidate fails too. Later candidates are then made from it. If this is
  /// never called, all candidates are made from the original program.
  void accept();
  /// Returns the latest accepted candidate, or else the original program.
  [[nodiscard]] const Program& best() const { return state_.best; }

 private:
  bool is_new(const Program& program);
  bool begin_next_pass();

  ShrinkState state_;
  Pass pass_;
  std::size_t group_ = 0;
  /// The index of the next pass in that group.
  std::size_t index_ = 0;
  bool has_gained_ = false;
  std::unordered_set<std::size_t> offered_;
};

/// Returns the smallest program that it can find for which `fails` holds, as it must for `program`.
Program shrink(Program program, const std::function<bool(const Program&)>& fails,
               const NetworkInfo* network = nullptr);

}  // namespace hookproof
