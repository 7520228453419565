// The reference reports each thing that it is about to do to a hook. A known bug's trigger is a
// condition on these reports.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

/// The kinds from `pre` to `detach` mean that this callback is about to run.
enum class ActionKind : std::uint8_t {
  add,
  remove,
  context,  ///< A stateful hook is given a context, or has it cleared.
  leave,    ///< A stateful hook loses its context because a scope ends.
  clone,
  pre,
  around,
  post,
  unwind,
  detach,
  call,     ///< A call reaches the hook's module.
  nograd,   ///< The hook switches gradients off.
  collect,  ///< The program looks for leaks while the hook may be in memory.
  descend   ///< A context is about to go down a tree. This concerns no single hook.
};
inline constexpr auto action_kind_names = std::to_array<std::string_view>(
    {"add", "remove", "context", "leave", "clone", "pre", "around", "post", "unwind", "detach",
     "call", "nograd", "collect", "descend"});

/// A module's other hooks, of either registry, nearest first.
struct Neighbours {
  std::vector<HookSpec> older;
  std::vector<HookSpec> newer;
};

struct HookAction {
  ActionKind kind = ActionKind::add;
  /// The operation without which this would not happen. For a callback, that is the hook's add.
  OperationId cause = 0;
  HookSpec spec{};
  /// This walks the whole chain. It may be called only while the observer is being told.
  std::function<Neighbours()> neighbours{};
  /// The callbacks that are running on the module, or for a global hook on any module.
  std::vector<Point> inside{};
  /// Those of the running callbacks that belong to newer hooks.
  std::vector<Point> under{};
  /// The hook's attach or detach is about to throw, or an exception is ending the scope.
  bool throws = false;
  /// The hook has been removed, and runs in a call that began before its removal.
  bool removed = false;
  /// The hook's module got its first hook after the context's module got its first context.
  bool late = false;
  /// As `late`, but counting a context that was given to any module above the hook's.
  bool overtaken = false;
  /// For `descend`: the number of levels in that tree.
  std::size_t levels = 0;
  bool copied = false;    ///< The hook came to its module by `clone`.
  bool replaced = false;  ///< The hook is being removed because another one replaces it.
};

/// `see` is called for each action of the wanted kinds, before the action takes effect. If it
/// returns true for an add, remove, leave, unwind, detach or nograd, the reference leaves that
/// action out.
struct Observer {
  std::bitset<action_kind_names.size()> kinds{};
  std::function<bool(const HookAction&)> see{};

  [[nodiscard]] bool wants(ActionKind kind) const { return kinds[static_cast<std::size_t>(kind)]; }
};

}  // namespace hookproof
