// A trigger says where a known bug begins. It is a condition on the reference's actions, or on the
// tags of a statement. docs/known-bugs.md describes the language.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/chain/hook_action.h"
#include "model/program/rules.h"

namespace hookproof {

struct Trigger {
  /// For probe hooks: the kind of action, and the conditions that must all hold for it.
  ActionKind kind = ActionKind::add;
  std::vector<std::function<bool(const HookAction&)>> conditions{};
  /// The index of the known bug that it belongs to.
  std::size_t bug = 0;
  /// For statements: the index into syntaxes(), and each tag with whether the line must have it.
  std::optional<std::size_t> syntax{};
  std::vector<std::pair<std::string, bool>> tags{};
  /// An excuse takes nothing out of a program. The reference leaves the action out, as the faulty
  /// library does. On a statement, the observations of the kind `observation` are not compared.
  bool excuses = false;
  std::string observation{};

  [[nodiscard]] bool matches(const HookAction& action) const;
  [[nodiscard]] bool matches(const Operation& line, const Words& its_tags) const;
  /// Whether this is a trigger on `train`, and the line begins a step of a training loop.
  [[nodiscard]] bool holds_for_a_loop(const Statement& line) const;
};

/// These read texts such as `remove next:around` and `detach replaced`. Both throw
/// std::invalid_argument.
Trigger parse_trigger(std::string_view text, bool of_network = false);
Trigger parse_excuse(std::string_view text, bool of_network = false);

/// Returns an observer that calls `on_match` for each trigger that an action meets. If that returns
/// true, the reference leaves the action out. `triggers` must outlive the observer.
Observer watch(std::span<const Trigger> triggers,
               std::function<bool(const Trigger&, const HookAction&)> on_match);

}  // namespace hookproof
