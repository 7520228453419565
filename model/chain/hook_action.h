// The reference's account of each thing that it does to a hook. A known bug's trigger is a
// condition on these.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

/// `context` is a stateful hook being given one or none, and `leave` its losing one to a scope's
/// end. From `pre` to `detach` they are callbacks about to run. `call` is a call that reaches the
/// hook's module, `nograd` the hook switching gradients off, and `collect` a look for leaks while
/// the hook may be in memory. `descend` concerns no hook: a context is about to go down a tree.
enum class ActionKind : std::uint8_t {
  add,
  remove,
  context,
  leave,
  clone,
  pre,
  around,
  post,
  unwind,
  detach,
  call,
  nograd,
  collect,
  descend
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
  /// The operation without which it would not have come: for a callback, the hook's add.
  OperationId cause = 0;
  HookSpec spec{};
  /// It walks the whole chain, and is valid only while the observer is being told.
  std::function<Neighbours()> neighbours{};
  /// The callbacks that are running on the module. For a global hook, on any module.
  std::vector<Point> inside{};
  /// Those of them that belong to newer hooks.
  std::vector<Point> under{};
  /// The hook's attach or detach is about to throw, or an exception is ending the scope.
  bool throws = false;
  /// The hook has been removed, and runs in a call that began before.
  bool removed = false;
  /// The hook's module got its first hook after the module given the context first had one.
  bool late = false;
  /// The same, counting a context that was given to any module above the hook's.
  bool overtaken = false;
  /// For `descend`: the levels of modules in that tree.
  std::size_t levels = 0;
  /// The hook came to its module as a copy, by `clone`.
  bool copied = false;
  /// The hook is going because another one replaces it.
  bool replaced = false;
};

/// Told of each moment with one of its verbs, before it takes effect. If `see` gives true for an
/// add, remove, leave, unwind, detach or nograd, the reference leaves that out.
struct Observer {
  std::bitset<action_kind_names.size()> kinds{};
  std::function<bool(const HookAction&)> see{};
};

}  // namespace hookproof
