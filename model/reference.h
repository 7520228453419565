// The reference: operations in, expected steps out.
//
// Each module has an append-only linked list of hooks, each stamped with when it was added and
// removed. No link changes once made and no list is copied, so the reference cannot share a splice
// or copy-on-write bug with a registry. The newest hook is outermost.
#pragma once

#include <cstddef>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/dialect.h"
#include "model/program.h"
#include "model/trace.h"

namespace hookproof {

/// The operation went over one of the limits on running a program.
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Standing : std::uint8_t { never_added, registered, removed };

class Reference {
 public:
  Reference(const std::vector<Module>& modules, Dialect dialect);
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  /// Takes the program's operations in order. Throws LimitError.
  Step apply(const Operation& operation);
  /// The last step. Its events are in order of HookId: no registry promises an order here.
  Step destroy();

  [[nodiscard]] const ModuleTree& tree() const { return tree_; }
  [[nodiscard]] Standing standing(HookId hook) const;
  /// The names registered on a module, oldest first.
  [[nodiscard]] std::vector<std::string> names(ModuleId module) const;
  [[nodiscard]] std::size_t chain_length(ModuleId module) const;
  /// Whether a hook of this name has ever been removed from the module.
  [[nodiscard]] bool has_removed(ModuleId module, const std::string& name) const;

 private:
  using Time = HookId;
  static constexpr Time never = std::numeric_limits<Time>::max();

  struct Node {
    ModuleId module;
    Add hook;
    Node* older;  ///< The newest hook that was alive when this one was added.
    Time added;   ///< Also its HookId.
    Time removed = never;
    std::optional<std::string> context{};
    std::map<std::string, std::uint32_t> uses{};
  };

  [[nodiscard]] Node* first_alive(Node* node) const;
  [[nodiscard]] Node* outermost(ModuleId module) const { return first_alive(newest_[module]); }
  [[nodiscard]] Node* inward(const Node* node) const { return first_alive(node->older); }
  [[nodiscard]] Node* find(ModuleId module, const std::string& name) const;

  void perform(ModuleId module, const Add& add);
  void perform(ModuleId module, const Remove& remove);
  void perform(ModuleId module, const Reset& reset);
  void perform(ModuleId module, const Context& context);
  void perform(ModuleId module, const Call& call);
  void perform(ModuleId module, const List& list);

  Value run_from(Node* node, ModuleId module, Value value, std::size_t nesting);
  Value run_callback(Node& node, EventKind kind, Site site, Value value);
  void emit(const Event& event);

  ModuleTree tree_;
  Dialect dialect_;
  std::deque<Node> nodes_;
  std::vector<Node*> newest_;
  Time now_ = 0;
  std::size_t events_so_far_ = 0;
  Step step_;
};

}  // namespace hookproof
