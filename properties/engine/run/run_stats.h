// What a run exercised, counted from the steps that the subject really took.
#pragma once

#include <array>
#include <cstddef>

#include "model/program/program.h"
#include "model/chain/reference.h"
#include "model/program/trace.h"

namespace hookproof {

struct RunStats {
  /// Nested ones aside.
  std::array<std::size_t, operation_keywords.size()> operations{};
  /// By form. Those with no effect are left out.
  std::array<std::size_t, max_syntaxes> statements{};
  std::array<std::size_t, event_kind_names.size()> events{};
  /// Those of the events that are callbacks of a second registry's hooks.
  std::array<std::size_t, event_kind_names.size()> second_events{};
  /// Runs of a module's own forward, by its kind.
  std::array<std::size_t, layer_kinds> forwards{};
  std::size_t refusals = 0;
  std::size_t refused_statements = 0;
  std::size_t observations = 0;
  std::size_t state_uses = 0;
  std::size_t twin_comparisons = 0;
  std::size_t reactions = 0;
  std::size_t exceptions = 0;
  std::size_t scopes = 0;
  /// Operations of which a part was not checked, because the library promises nothing there.
  std::size_t unspecified = 0;
  /// Operations from the one that met a known bug's trigger on. They are in no other count.
  std::size_t lost = 0;
  /// Differences that a known bug excused.
  std::size_t excused = 0;
  /// Looks at modules whose hooks had all gone, and at the gradients of a call.
  std::size_t restorations = 0;
  std::size_t backward_passes = 0;
  std::size_t longest_chain = 0;
  std::size_t deepest_module = 0;
  std::size_t longest_program = 0;

  /// `reference` has just applied `operation`.
  void count(const Program& program, const Reference& reference, const Operation& operation,
             const Step& actual);
  void count(const Statement& statement, const Step& actual);
  void merge(const RunStats& other);

  [[nodiscard]] std::size_t total_operations() const;
};

}  // namespace hookproof
