// A condition on the reference's moments, or on an oracle's plans, that says where a known bug
// begins. docs/known-bugs.md has the language.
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
  ActionKind kind = ActionKind::add;
  /// All must hold.
  std::vector<std::function<bool(const HookAction&)>> conditions{};
  /// Which known bug it belongs to.
  std::size_t bug = 0;
  /// If set, it is on the plan for a statement of that form, and not on a moment.
  std::optional<std::size_t> syntax{};
  /// Each tag, and whether the plan must have it.
  std::vector<std::pair<std::string, bool>> tags{};
  /// Nothing is taken out of a program for it. The reference leaves out what the moment would have
  /// done, as the library does, or on a line the facts of the kind `fact` are not compared.
  bool excuses = false;
  std::string observation{};

  [[nodiscard]] bool matches(const HookAction& action) const;
  [[nodiscard]] bool matches(const Operation& line, const Vocabulary& its_tags) const;
};

/// From `remove next:around`, and from `detach replaced`. Both throw std::invalid_argument.
Trigger parse_trigger(std::string_view text);
Trigger parse_excuse(std::string_view text);

/// `on_match` is told of each trigger that a moment meets, and gives true to have the reference
/// leave the moment out. `triggers` must outlive the result.
Observer watch(std::span<const Trigger> triggers,
               std::function<bool(const Trigger&, const HookAction&)> on_match);

}  // namespace hookproof
