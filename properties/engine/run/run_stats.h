// What a run exercised, counted from the steps that the subject really took.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>

#include "model/chain/reference.h"
#include "model/program/program.h"
#include "model/program/trace.h"

namespace hookproof {

struct RunStats {
  /// By kind. Nested operations are not counted here.
  std::array<std::size_t, operation_keywords.size()> operations{};
  /// By index into syntaxes(). A line that has no effect is not counted.
  std::array<std::size_t, max_syntaxes> statements{};
  std::array<std::size_t, event_kind_names.size()> events{};
  /// Those of the events that are callbacks of a second registry's hooks.
  std::array<std::size_t, event_kind_names.size()> second_events{};
  /// Runs of a module's own forward, by its kind.
  std::array<std::size_t, module_kind_names.size()> forwards{};
  /// The toggles that have been enabled, by NetworkInfo::index_of().
  std::bitset<max_toggles> toggles{};
  std::size_t refusals = 0;
  std::size_t refused_statements = 0;
  /// Those of the refused statements that enable a toggle, and those that copy a network.
  std::size_t refused_enables = 0;
  std::size_t refused_clones = 0;
  /// Calls of a network in which a block with probes was entered, counted for each block.
  std::size_t probed_blocks = 0;
  std::size_t observations = 0;
  std::size_t state_uses = 0;
  std::size_t twin_comparisons = 0;
  std::size_t reactions = 0;
  std::size_t exceptions = 0;
  std::size_t scopes = 0;
  /// Operations of which a part was not checked, because the library promises nothing there.
  std::size_t unspecified = 0;
  /// The operation that met a known bug's trigger, and all after it. They are in no other count.
  std::size_t lost = 0;
  /// Differences that a known bug excused.
  std::size_t excused = 0;
  /// Inspections of modules whose hooks had all gone.
  std::size_t restorations = 0;
  std::size_t backward_passes = 0;
  std::size_t longest_chain = 0;
  std::size_t deepest_module = 0;
  std::size_t longest_program = 0;

  /// `reference` must just have applied `operation`.
  void count(const Program& program, const Reference& reference, const Operation& operation,
             const Step& actual);
  void count(const Statement& statement, const Step& actual, const NetworkInfo* network);
  void merge(const RunStats& other);

  [[nodiscard]] std::size_t total_operations() const;
};

/// Each single number in RunStats, under its name in reports and campaign folders. Those under
/// `largest/` are maxima, and the others are sums.
inline constexpr auto run_counters =
    std::to_array<std::pair<std::string_view, std::size_t RunStats::*>>({
        {"checked/refused names", &RunStats::refusals},
        {"checked/refused lines", &RunStats::refused_statements},
        {"checked/refused toggles", &RunStats::refused_enables},
        {"checked/refused copies", &RunStats::refused_clones},
        {"checked/blocks with probes", &RunStats::probed_blocks},
        {"checked/facts", &RunStats::observations},
        {"checked/uses of state", &RunStats::state_uses},
        {"checked/outputs against a twin", &RunStats::twin_comparisons},
        {"checked/operations from callbacks", &RunStats::reactions},
        {"checked/exceptions", &RunStats::exceptions},
        {"checked/scopes", &RunStats::scopes},
        {"checked/modules after their hooks had gone", &RunStats::restorations},
        {"checked/backward passes", &RunStats::backward_passes},
        {"left out/operations after a trigger", &RunStats::lost},
        {"left out/differences excused by known bugs", &RunStats::excused},
        {"largest/hooks on one module", &RunStats::longest_chain},
        {"largest/levels of modules", &RunStats::deepest_module},
        {"largest/operations in one program", &RunStats::longest_program},
        {"left out/unspecified operations", &RunStats::unspecified},
    });

}  // namespace hookproof
