// The counts of a whole search.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <string>

#include "properties/engine/generate/generate.h"
#include "properties/engine/run/run_stats.h"

namespace hookproof {

using NamedCounts = std::map<std::string, std::size_t>;

/// Returns the name under which a toggle's use is counted. A subject's only network has no name.
std::string toggle_key(std::string_view network, std::string_view toggle);

struct SearchStats {
  std::size_t programs = 0;
  std::array<std::size_t, profile_names.size()> by_profile{};
  /// Programs that lost some operations, or their end, to a known bug.
  std::size_t cut_short = 0;
  /// Operations that were taken out before the run, nested ones included.
  std::size_t operations_lost = 0;
  RunStats run_stats{};

  void count(const GeneratedProgram& drawn, bool met_known_bug);
  void merge(const SearchStats& other);
  /// Returns the share of the generated operations, from 0 to 1, that were taken out or came after
  /// a trigger that was met.
  [[nodiscard]] double share_lost() const;

  /// Returns the counts that are not zero, under names such as `operations/add` and
  /// `toggles/flux/skip`. Campaign folders store these names.
  [[nodiscard]] NamedCounts named(const Rules& rules) const;
  /// The reverse of named(). It ignores names that it does not know.
  static SearchStats from(const NamedCounts& counts, const Rules& rules);
};

}  // namespace hookproof
