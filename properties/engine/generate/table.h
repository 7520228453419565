// The programs behind a network's compatibility table. Most reported bugs need two features at
// most, so these programs find them at once and on every seed.
#pragma once

#include <vector>

#include "model/program/network.h"
#include "model/program/program.h"

namespace hookproof {

struct TableProgram {
  /// Indices of toggles, in the order in which they are enabled. They are equal for one alone.
  std::size_t first = 0;
  std::size_t second = 0;
  /// The cell counts as tried once all its required programs have run.
  bool is_required = true;
  Program program{};
};

/// Returns each toggle alone, then each ordered pair with each order of removal, and then each
/// toggle with its other options, repeats, exceptions, copies, saving, threads and probes.
std::vector<TableProgram> table_programs(const NetworkInfo& network);

}  // namespace hookproof
