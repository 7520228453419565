// Recognises a shrunk program inside a larger one, so that a search can avoid what it has found.
//
// A program contains a pattern if it has the pattern's operations in order, up to a consistent
// renaming of modules, hooks and contexts. Its hooks may have more flags, an operation may reach
// its module from an ancestor, and one that stands alone in the pattern may be nested.
#pragma once

#include <span>

#include "model/program/program.h"

namespace hookproof {

/// The search is bounded, so a very long program may be left undecided.
enum class Containment : std::uint8_t { absent, present, undecided };
Containment look_for(const Program& pattern, const Program& program);

inline bool contains(const Program& program, const Program& pattern) {
  return look_for(pattern, program) == Containment::present;
}

/// Drops operations until the program contains none of the patterns. Each time it drops the last
/// edit of the match, and so keeps the calls that could show another fault.
Program avoid(Program program, std::span<const Program> patterns);

}  // namespace hookproof
