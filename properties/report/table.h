// Shows a network's compatibility table.
#pragma once

#include <optional>
#include <ostream>
#include <vector>

#include "properties/report/report.h"

namespace hookproof {

/// A cell as it is reported.
struct ShownCell {
  const ToggleInfo* first = nullptr;
  const ToggleInfo* second = nullptr;
  Cell::Result result = Cell::Result::untried;
  /// False if the cell has a gap, or if both toggles change results and neither has a reference.
  bool is_compared = true;
  /// The index in Report::findings of the program that shows its failure.
  std::optional<std::size_t> finding{};
  /// That program needs only one of a pair's two toggles.
  bool fails_alone = false;
  /// Other findings that need all of its toggles.
  std::vector<std::size_t> further{};
  /// The line that the library declined, with the reason.
  std::string refusal{};

  [[nodiscard]] std::string_view result_name() const {
    return Cell::result_names[static_cast<std::size_t>(result)];
  }
};

/// Returns the cells row by row, or none if the subject is no network.
std::vector<ShownCell> cells_of(const Report& report);

/// The table's texts, for any kind of output.
struct ShownTable {
  /// The first row and the first column have the toggles' names. There are none without a table.
  std::vector<std::vector<std::string>> rows;
  /// Sentences on how to read it.
  std::vector<std::string> remarks;
  /// The index in Report::findings for each number that a cell has.
  std::vector<std::size_t> findings;
};
ShownTable shown_table(const Report& report);
void print_table(std::ostream& out, const Report& report);

}  // namespace hookproof
