// A program's lines all belong to one family. The probe hooks are checked against the reference
// chain. The lines of the other families are called statements, and each family has an Oracle.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hookproof {

enum class Family : std::uint8_t { hooks, autograd, compile, network };

/// What the engine needs to know about a family, apart from its model and its generator.
struct FamilyInfo {
  Family family;
  /// The name that messages and the Python package use.
  std::string_view name;
  /// One step may take this many times as long as a probe hook's step before it counts as a hang.
  int step_timeout_factor = 1;
  /// How often a program that once failed must pass before we believe that it passes.
  std::size_t runs_to_believe_a_pass = 2;
  /// The observed values are the same on every machine, so a known bug's file may record them.
  bool has_portable_values = true;
  /// A line with an option does something else than the line without it, and not something more.
  /// A pattern's line then matches only lines with the very same options.
  bool options_are_alternatives = false;
  /// The states that a known bug's trigger may name, separated by spaces. A word that ends in a
  /// colon goes before the words of another line, as in `with:hook`.
  std::string_view trigger_tags{};
};

inline constexpr auto families = std::to_array<FamilyInfo>({
    // A fault that shows on half of the runs passes 32 of them once in 4 billion times.
    {.family = Family::hooks, .name = "probe-hook", .runs_to_believe_a_pass = 32},
    {.family = Family::autograd,
     .name = "autograd",
     .step_timeout_factor = 4,
     .trigger_tags = "moved stale viewed watched-view leaf packing nested removes-itself bypassed "
                     "outdated rewatched"},
    // One line runs a compiler.
    {.family = Family::compile,
     .name = "compile",
     .step_timeout_factor = 40,
     .options_are_alternatives = true,
     .trigger_tags = "with: in: late: before: compiled used read read-before-condition "
                     "read-before-break outlives-break reads-branch-result reads-outer-branch "
                     "summed-outside computes displaced avoidable traced-bare"},
    // Its timeout follows the measured cost of a call, and its tags are the user's own names.
    {.family = Family::network, .name = "network", .has_portable_values = false},
});

/// Whether each row of a table stands at the index of its own enumerator.
template <class Table, class Key>
constexpr bool is_in_order(const Table& table, Key key) {
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (static_cast<std::size_t>(table[i].*key) != i) return false;
  }
  return true;
}
static_assert(is_in_order(families, &FamilyInfo::family));

constexpr const FamilyInfo& info_of(Family family) {
  return families.at(static_cast<std::size_t>(family));
}

}  // namespace hookproof
