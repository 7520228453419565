// The one shrinker, for programs from any source.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>

#include "model/program/network.h"
#include "model/program/program.h"

namespace hookproof {

/// A lazy sequence of simpler programs. They have fewer operations, flags, names or modules, or say
/// the same in a preferred form, so that different programs with one cause tend to end up alike.
/// The largest cuts come first. Each candidate is well formed, and none comes twice.
class Candidates {
 public:
  /// With a network, they also use its earlier calls, modules and choices in place of later ones.
  explicit Candidates(Program program, const NetworkInfo* network = nullptr);
  ~Candidates();

  /// Makes the next candidate, or returns null at the end. It is valid until the next call.
  const Program* next();
  /// Says that the latest candidate fails too. Later candidates are then made from it. If this is
  /// never called, all candidates are made from the original program.
  void accept();
  /// Returns the latest accepted candidate, or else the original program.
  [[nodiscard]] const Program& best() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Returns the smallest program that it can find for which `fails` holds, as it must for `program`.
Program shrink(Program program, const std::function<bool(const Program&)>& fails,
               const NetworkInfo* network = nullptr);

/// Goes through the halves of a list, then its quarters, and so on down to single items, each time
/// from the back. The caller may remove the present run, [first, end), before it asks for the next.
struct Runs {
  std::size_t first = 0;
  std::size_t end = 0;
  std::optional<std::size_t> length{};

  /// `size` is the list's present size. Returns false when there is no further run.
  bool next(std::size_t size) {
    for (; first == 0; first = size) {
      if (size == 0 || length == 1) return false;
      length = (length.value_or(size) + 1) / 2;
    }
    end = first;
    first -= std::min(length.value_or(1), first);
    return true;
  }
};

}  // namespace hookproof
