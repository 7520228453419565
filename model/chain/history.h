// Every hook that a program has had, in one linked list for each module. chain.cpp explains the
// list.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/program/trace.h"

namespace hookproof {

/// A counter that rises with each change to a list.
using Time = std::uint32_t;
inline constexpr Time never = std::numeric_limits<Time>::max();

struct Node {
  HookId id = 0;
  /// Includes the side bit. For a global hook, this is the module that holds its name.
  ModuleId module = 0;
  Add hook;
  std::vector<Nested> reactions;
  /// Spares most comparisons of names on a long chain.
  std::uint32_t name_digest = digest(hook.name);

  Node* older = nullptr;  ///< The newest hook that was alive when this one was added.
  Time added = never;
  Time removed = never;
  /// Set once the hook has been removed in an earlier step. It leads to an older node and skips
  /// only removed ones. Without it, a long program would take quadratic time.
  std::optional<Node*> shortcut{};

  /// The hook that was removed from the same module before this one.
  const Node* removed_before = nullptr;

  /// The digest of the present context's name, and how often each context's state has been used.
  std::optional<std::uint32_t> context{};
  std::map<std::uint32_t, std::uint32_t> uses{};
  /// How many calls and removals must end before the detach callback runs.
  std::size_t users = 0;
  bool left_scope = false;         ///< The hook lost its context because a scope ended.
  bool after_failed_edit = false;  ///< An operation on the hook failed half-way.
  bool copied = false;             ///< The hook came to its module by `clone`.
  bool replaced = false;           ///< Another hook has replaced it.
  bool destroyed = false;          ///< Its module has been destroyed.

  [[nodiscard]] bool alive() const { return added != never && removed == never; }
  [[nodiscard]] const HookSpec& spec() const { return hook.spec; }
};

/// What the reference knows of one module on one side.
struct ModuleState {
  Node* newest = nullptr;
  /// The hooks that were removed in earlier steps, through Node::removed_before. A copy of the
  /// module shares the list.
  const Node* last_removed = nullptr;
  /// When the module got its first hook in each registry, and its first context.
  std::array<Time, 2> first_hooked{never, never};
  Time first_context = never;
  std::size_t calls_running = 0;
};

class HookHistory {
 public:
  explicit HookHistory(std::size_t modules)
      : modules_{std::vector<ModuleState>(modules), std::vector<ModuleState>(modules)} {}

  [[nodiscard]] Time now() const { return now_; }
  Time tick() { return ++now_; }
  ModuleState& state_of(ModuleId module) {
    return modules_[side_of(module) ? 1 : 0][without_side(module)];
  }
  [[nodiscard]] const ModuleState& state_of(ModuleId module) const {
    return modules_[side_of(module) ? 1 : 0][without_side(module)];
  }

  /// Stores a hook that is in no list yet. The reference stays valid as long as the history.
  Node& make(Node node);
  void link(Node& node);
  void unlink(Node& node);
  /// Gives the removed hooks their shortcuts. Call it only between steps, when no call is running
  /// and every indeterminate hook has been settled.
  void compact();
  /// Removes and returns every hook of one side, and forgets that side's modules.
  std::vector<Node*> destroy(ModuleId side);

  /// Returns `node` if it was alive at `time`, or else the nearest older node that was, or null.
  static Node* alive_from(Node* node, Time time) {
    while (node && (node->added > time || node->removed <= time)) {
      node = node->shortcut ? skip_removed(*node->shortcut) : node->older;
    }
    return node;
  }
  [[nodiscard]] Node* newest(ModuleId module) const {
    return alive_from(state_of(module).newest, now_);
  }

  /// These return hooks that are alive now, oldest first.
  [[nodiscard]] std::vector<Node*> all_alive() const;
  [[nodiscard]] std::vector<Node*> chain(ModuleId module) const;
  [[nodiscard]] std::vector<Node*> globals() const;
  /// Returns the hooks whose names the module holds in one registry, global hooks included. With
  /// `name`, it returns only the hooks of that name.
  [[nodiscard]] std::vector<Node*> held(ModuleId module, bool second,
                                        const std::string* name = nullptr) const;

  /// Returns the hook that an event names, or null. If this side's present modules have not had it,
  /// it is the latest hook with that id on either side.
  [[nodiscard]] Node* find(HookId hook, ModuleId module) const;
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }

 private:
  /// Moves a shortcut past the nodes that have shortcuts themselves, and returns its new target.
  static Node* skip_removed(Node*& shortcut);
  static std::vector<Node*> oldest_first(Node* newest, Time time);

  std::deque<Node> nodes_;
  /// These three have one entry for each side.
  std::array<std::vector<ModuleState>, 2> modules_;
  std::array<std::unordered_map<HookId, Node*>, 2> by_id_;
  /// The hooks that were made since the side's modules were last destroyed.
  std::array<std::vector<Node*>, 2> present_;
  std::vector<Node*> unlinked_;
  Node* newest_global_ = nullptr;
  Time now_ = 0;
};

}  // namespace hookproof
