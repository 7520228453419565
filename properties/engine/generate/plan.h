// The programs that a search runs on a list of networks. The plan begins with all toggles together,
// since that is what users ship. Most reported bugs need two features at most, so it then tries
// each toggle alone, each ordered pair, and each toggle with disturbances such as an exception or a
// copy. Random programs follow.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "properties/engine/generate/profile.h"

namespace hookproof {

class Writer;

class NetworkPlan {
 public:
  /// A toggle, and a number that chooses for each of its options. 0 chooses the defaults.
  struct Chosen {
    const ToggleInfo* toggle = nullptr;
    std::size_t choice = 0;

    /// Returns the words for the chosen options, such as `level=leaf`.
    [[nodiscard]] std::string options() const;
  };
  /// One program. It is written only when its turn comes.
  struct Row {
    /// Null for a random program.
    void (*write)(Writer&, const Row&) = nullptr;
    const NetworkInfo* network = nullptr;
    /// In the order in which they are enabled. They are equal for a toggle alone.
    Chosen first{};
    Chosen second{};
    /// The table's cell for these toggles counts as tried once all its required rows have run.
    bool is_required = false;
    /// A search that finds nothing runs this row whatever its budget.
    bool is_minimum = false;
    /// The toggles of a stack, in the order in which they are enabled. Such a row has no cell. If
    /// `first` is set too, they are a group that shares the row of that toggle.
    std::vector<const ToggleInfo*> stack{};
    /// The switches that do not have their defaults, as the options of a `configure` line.
    std::string switches{};

    [[nodiscard]] Program program() const;
    /// Returns the rows that a group's row stands for, one for each toggle. Other rows have none.
    [[nodiscard]] std::vector<Row> apart() const;
    /// Compiling costs as much as dozens of other programs, so a short budget leaves it for last.
    [[nodiscard]] bool is_cheap() const {
      return !first.toggle->compiles && !second.toggle->compiles;
    }
  };
  enum class Extent : std::uint8_t {
    /// The table has only each toggle alone, with the lines that matter for it.
    brief,
    /// For several networks: short programs that only switch toggles and make calls.
    quick,
    /// The table has each toggle under each switch only if a user has declared those.
    usual,
    with_derived_switches
  };

  /// `rules` must outlive the plan, and the profile must have networks.
  NetworkPlan(Profile profile, const Rules& rules, std::uint64_t seed,
              Extent extent = Extent::usual);

  /// Whether a search should stop at that index. Only a brief or a quick plan has an end.
  [[nodiscard]] bool ends_before(std::size_t index) const {
    return has_end_ && index >= rows_.size();
  }
  /// Returns the program with that index. There is one for every index.
  [[nodiscard]] Program program(std::size_t index) const;
  /// Returns the first rows, which fill the table of a subject's only network. A subject with
  /// several has too many pairs for a table, and none of these.
  [[nodiscard]] std::span<const Row> table() const { return std::span(rows_).first(table_rows_); }
  /// Returns the rows up to the last one that has `is_minimum`.
  [[nodiscard]] std::span<const Row> up_to_minimum() const;

 private:
  Profile profile_;
  const Rules& rules_;
  std::uint64_t seed_;
  std::vector<Row> rows_;
  std::size_t table_rows_ = 0;
  bool has_end_;
};

/// Returns how many numbers it takes for each of the toggle's options to have each of its choices.
std::size_t choices_of(const ToggleInfo& toggle);

/// Returns rows that try each toggle alone under those switches, with the lines that matter for it.
std::vector<NetworkPlan::Row> brief_rows(const NetworkInfo& network,
                                         const std::string& switches = {});

/// Returns `NAME=VALUE` for each choice of each switch but its default. The seed orders them, since
/// a budget may not be enough for all that an architecture has.
std::vector<std::string> switch_words(const NetworkInfo& network, std::uint64_t seed);

}  // namespace hookproof
