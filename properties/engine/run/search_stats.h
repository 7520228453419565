// The programs of a search, and their counts.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "properties/engine/run/run_stats.h"
#include "properties/engine/generate/profile.h"

namespace hookproof {

struct GeneratedProgram {
  Program program;
  Profile profile = Profile::core;
  /// A known bug has cost it some operations, which may be nested ones.
  bool avoiding_known_bugs = false;
  std::size_t operations_lost = 0;
};

/// Gives the same program for an index in any process, or nothing past its end. It is asked for
/// indices in rising order, though perhaps for one twice.
using Sequence = std::function<std::optional<GeneratedProgram>(std::size_t index)>;

using NamedCounts = std::map<std::string, std::size_t>;

struct SearchStats {
  std::size_t programs = 0;
  std::array<std::size_t, profile_names.size()> by_profile{};
  /// Programs that lost some operations, or their end, to a known bug.
  std::size_t cut_short = 0;
  /// Those that were taken out before the run.
  std::size_t operations_lost = 0;
  RunStats run_stats{};

  void count(const GeneratedProgram& drawn, bool met_known_bug);
  void merge(const SearchStats& other);
  /// Of the operations drawn, from 0 to 1: those taken out, and those after a trigger that was met.
  [[nodiscard]] double share_lost() const;

  /// Such as `operations/add`, without the zeros. The names are stored in campaign folders.
  [[nodiscard]] NamedCounts named() const;
  /// Passes over names that it does not know.
  static SearchStats from(const NamedCounts& counts);
};

}  // namespace hookproof
