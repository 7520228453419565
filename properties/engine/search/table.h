// A network's compatibility table: what happened with each toggle alone, and with each pair.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

struct Cell {
  enum class Result : std::uint8_t { ok, refused, excluded, raises, wrong, untried };
  static constexpr auto result_names =
      std::to_array<std::string_view>({"ok", "refused", "excluded", "raises", "wrong", "untried"});

  /// Indices of toggles, in the order in which they were enabled.
  std::size_t first = 0;
  std::size_t second = 0;
  /// How many of the programs that it needs have not run yet.
  std::size_t programs_left = 0;
  bool is_excluded = false;
  /// One of its checks was left out, as when the twin failed or rounding decides a result.
  bool has_gap = false;
  /// The first line of its programs that the library declined, with the reason.
  std::string refusal{};

  struct Cause {
    /// A shrunk program, which is a finding's or a known bug's, or contains one of those.
    Program program;
    bool raises = false;
  };
  /// One for each failure of its programs.
  std::vector<Cause> causes{};
};

/// The cells of the first row, then those of the second, and so on.
using Table = std::vector<Cell>;

}  // namespace hookproof
