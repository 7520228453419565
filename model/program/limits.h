// How large a program may be. docs/file-format.md states the same figures.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace hookproof {

/// Running the program would go over one of the limits below.
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace limits {

inline constexpr std::size_t file_bytes = std::size_t{16} << 20;
inline constexpr std::size_t name_bytes = 255;
inline constexpr std::size_t modules = 20'000;
inline constexpr std::size_t module_depth = 64;
inline constexpr std::size_t operations = 200'000;
/// Operations that are nested directly inside one operation, and levels of parentheses.
inline constexpr std::size_t nested_operations = 7;
inline constexpr std::size_t nesting_levels = 4;

/// Hooks on one module, and hooks that a call is inside at once. Registries recurse, and a deeper
/// call would overflow their stack through no fault of theirs.
inline constexpr std::size_t nested_hooks = 512;
/// Modules that are running at once. Only calls from callbacks can take this past module_depth.
inline constexpr std::size_t nested_modules = 256;

/// Each `twice` hook doubles the work inside it, so a short file could otherwise run for ever.
inline constexpr std::size_t events_per_operation = 1'000'000;
inline constexpr std::size_t events_per_program = 20'000'000;

/// Lines in an autograd, compile or network program. Each can make the computed numbers larger.
inline constexpr std::size_t lines = 200;

/// Modules in the tree that a network's program declares.
inline constexpr std::size_t tree_modules = 32;

/// Throws LimitError if `amount` is above `limit`. `what` names the things that are counted.
inline void check(std::size_t amount, std::size_t limit, const char* what) {
  if (amount > limit) throw LimitError("over the limit of " + std::to_string(limit) + " " + what);
}

}  // namespace limits
}  // namespace hookproof
