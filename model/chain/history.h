// Every hook there has been. Each module has an append-only linked list, each node stamped with
// when it was added and removed. No link changes once made, so the reference cannot share a splice
// or copy-on-write bug with a registry. A walk only remembers its way past hooks that were removed
// in earlier steps, or a long program would take quadratic time.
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

#include "model/program/program.h"
#include "model/program/trace.h"

namespace hookproof {

using Time = std::uint32_t;
inline constexpr Time never = std::numeric_limits<Time>::max();

struct Node {
  HookId id = 0;
  ModuleId module = 0;  ///< With its side. For a global hook, the module that holds its name.
  Add hook;
  std::vector<Nested> reactions;

  /// Of its name. It spares most comparisons of names on a long chain.
  std::uint32_t name_digest = digest(hook.name);

  Node* older = nullptr;  ///< The newest hook that was alive when this one was added.
  Time added = never;
  Time removed = never;
  /// Set once it has been removed in an earlier step: an older node, with none between that is
  /// alive.
  std::optional<Node*> shortcut{};

  /// Contexts go by their digests.
  std::optional<std::uint32_t> context{};
  std::map<std::uint32_t, std::uint32_t> uses{};
  /// Calls and removals for which its detach is waiting.
  std::size_t users = 0;
  /// It lost its context as a scope ended.
  bool left_scope = false;
  /// An operation on it failed half-way.
  bool after_failed_edit = false;
  /// It came to its module by `clone`.
  bool copied = false;
  /// Another hook has replaced it.
  bool replaced = false;
  /// Its module is gone.
  bool destroyed = false;

  [[nodiscard]] bool alive() const { return added != never && removed == never; }
  [[nodiscard]] const HookSpec& spec() const { return hook.spec; }
};

/// What is known of one module on one side.
struct ModuleState {
  Node* newest = nullptr;
  /// In each registry.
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
  ModuleState& state_of(ModuleId module) { return modules_[side_of(module) ? 1 : 0][without_side(module)]; }
  [[nodiscard]] const ModuleState& state_of(ModuleId module) const {
    return modules_[side_of(module) ? 1 : 0][without_side(module)];
  }

  /// Keeps a hook that is in no list yet.
  Node& make(Node node);
  void link(Node& node);
  void unlink(Node& node);
  /// Between steps, when nothing is running and no doubt is open.
  void compact();
  /// Removes every hook of one side, and forgets its modules. Gives the hooks.
  std::vector<Node*> destroy(ModuleId side);

  /// `node` or the nearest older one that was alive at `time`.
  static Node* alive_from(Node* node, Time time);
  [[nodiscard]] Node* newest(ModuleId module) const {
    return alive_from(state_of(module).newest, now_);
  }

  /// These give the hooks that are alive now, oldest first.
  [[nodiscard]] std::vector<Node*> chain(ModuleId module) const;
  [[nodiscard]] std::vector<Node*> globals() const;
  /// Those whose names the module holds in one registry, global ones included. With `name`, only
  /// those of that name.
  [[nodiscard]] std::vector<Node*> held(ModuleId module, bool second,
                                        const std::string* name = nullptr) const;

  /// The hook that an event speaks of, or null. It may be the other side's.
  [[nodiscard]] Node* find(HookId hook, ModuleId module) const;
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }

 private:
  static std::vector<Node*> oldest_first(Node* newest, Time time);

  std::deque<Node> nodes_;
  std::array<std::vector<ModuleState>, 2> modules_;
  std::array<std::unordered_map<HookId, Node*>, 2> by_id_;
  std::vector<Node*> unlinked_;
  Node* newest_global_ = nullptr;
  Time now_ = 0;
};

}  // namespace hookproof
