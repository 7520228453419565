// The model for probe hooks. It takes a program's operations one at a time, and returns the events
// that a correct registry would produce. Read chain.cpp first.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/chain/history.h"
#include "model/chain/hook_action.h"
#include "model/chain/scoped.h"
#include "model/program/limits.h"
#include "model/program/rules.h"
#include "model/program/step_plan.h"
#include "model/program/tree.h"

namespace hookproof {

class Reference {
 public:
  Reference(const std::vector<Module>& modules, const Rules& rules, Observer observer = {});
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  /// Returns the expected step for the program's next operation. Throws LimitError, after which the
  /// reference is of no further use.
  Step apply(const Operation& operation);
  /// Returns the last expected step, in which the modules are destroyed.
  Step destroy();
  /// Returns the plan of the latest step.
  [[nodiscard]] const StepPlan& plan() const { return plan_; }

  /// Where a library promises nothing, the reference follows the subject. These tell it whether the
  /// subject kept a hook, and which state a callback used in the relaxed part of a call.
  void settle(const IndeterminateHook& hook, bool kept);
  void adopt(const Event& event);

  [[nodiscard]] const ModuleTree& tree() const { return tree_; }
  [[nodiscard]] const HookHistory& history() const { return history_; }
  [[nodiscard]] bool has_second_registry() const { return rules_.second.has_value(); }
  /// Returns the side bit of the modules that operations now go to.
  [[nodiscard]] ModuleId side() const { return side_; }
  [[nodiscard]] Time step_began() const { return step_began_; }
  /// Returns the hooks that may be in memory: those on a module, and those that were removed from a
  /// module which still has other hooks. Ask after a `collect`.
  [[nodiscard]] std::set<HookId> retained() const;
  /// Whether the hook is on a module now, on either side.
  [[nodiscard]] bool is_registered(HookId hook) const;
  /// Whether any hook is registered now, on either side.
  [[nodiscard]] bool has_hooks() const;

 private:
  /// Stands for the exception that the program makes a callback or a forward throw.
  struct Thrown {};
  /// One call of one module.
  struct Frame {
    ModuleId module;
    Time began;
    /// The hooks that each registry had when the call began, if its order is flat.
    std::array<std::vector<Node*>, 2> flat{};
    /// Under the dialect that defers detach, the hooks that stay attached until this call ends.
    std::vector<Node*> kept_attached{};
  };
  /// An attach or detach in progress. If it has no name, it concerns all of the module's hooks.
  struct Edit {
    ModuleId module;
    std::optional<std::string> name;
    bool attaching;
    bool second;
    /// This is a recursive removal, which may or may not take a hook that is added meanwhile.
    bool sweeps = false;

    static Edit sweep_of(ModuleId top, const Remove& remove, bool takes_all) {
      return {top, takes_all ? std::nullopt : std::optional(remove.name), false, remove.second,
              true};
    }
  };
  /// A callback in progress.
  struct Running {
    ModuleId module;
    Point point;
    const Node* node;
  };

  // chain.cpp
  /// Returns the new hook, or null if it was refused.
  Node* add(const Operation& operation, OperationId id);
  [[nodiscard]] bool is_name_refused(const Add& hook, ModuleId module,
                                     const std::vector<Node*>& others) const;
  void remove(ModuleId top, const Remove& remove, OperationId id);
  [[nodiscard]] std::vector<Node*> to_remove(std::span<const ModuleId> modules,
                                             const Remove& remove) const;
  /// `whole_module` means that the library is removing all of a module's hooks at once.
  void take_out(const std::vector<Node*>& nodes, OperationId id, bool whole_module);
  void reset(ModuleId top, bool recurse);
  Value call(ModuleId module, Value value);
  /// Runs `node`, every older hook, and the forward.
  Value run_from(Node* node, const Frame& frame, Value value);
  Value run_hook(Node& node, const Frame& frame, Value value);
  Value run_inward(Node& node, const Frame& frame, Value value);
  Value forward(ModuleId module, Value value);

  // reference.cpp
  /// Returns false if the operation was refused.
  bool perform(const Operation& operation, OperationId id);
  void list(ModuleId module, bool second);
  /// Notes that the library promises nothing about the rest of this step.
  void relax();
  void emit(const Event& event);

  // exceptions.cpp
  /// Runs the attach callback, after detaching `others` if the library does that. Throws Thrown.
  void attach(Node& node, const std::vector<Node*>& others);
  void detach(Node& node, bool whole_module);
  [[nodiscard]] bool will_throw(const Node& node, Point point) const;
  void throw_if_due(const Node& node, Point point);
  void throw_if_failing(ModuleId module);
  void leave_indeterminate(const std::vector<Node*>& nodes);
  void unwind_flat(const std::vector<Node*>& hooks, const std::set<const Node*>& done,
                   ModuleId module);

  // reactions.cpp
  /// Runs one callback, and returns the value that it passes on.
  Value callback(Node& node, ModuleId module, Point point, Value value = 0);
  /// Runs an attach or detach callback, if the library has those.
  void attachment(Node& node, Point point, bool whole_module);
  void react(const Node& node, Point point);
  [[nodiscard]] bool is_being_attached(const Add& hook, ModuleId module) const;
  /// Whether the operation would touch the very hooks that `edit` has half attached or detached.
  [[nodiscard]] bool is_undefined(const Operation& operation, const Edit& edit) const;
  /// Comes before a hook is linked or unlinked. Returns false if the observer wants that left out.
  bool begin_edit(const Node& node, ActionKind kind, OperationId id);
  /// These two keep what a call needs in case a reaction edits its chain.
  Frame begin_call(ModuleId module);
  void end_call(const Frame& frame);

  // contexts.cpp
  void set_context(ModuleId top, const Context& context, OperationId id, ActionKind kind,
                   bool throws);
  /// Enters the call's remaining scopes and makes the call. Returns false if a scope was refused.
  bool call_in_scopes(const Operation& operation, OperationId id, std::size_t scopes_entered);

  // copies.cpp
  void clone(const Clone& clone, OperationId id);
  void copy_hooks(OperationId id);
  void drop();
  void destroy(ModuleId side);
  void collect(OperationId id) const;
  /// Returns each removed hook that may be in memory, with the module that may hold it.
  [[nodiscard]] std::vector<std::pair<const Node*, ModuleId>> removed_but_retained() const;

  // flat_order.cpp
  /// A flat first registry is outside all other hooks. The hooks of a flat second registry act as
  /// one hook in the chain, which stands where the oldest of them does.
  static bool starts_flat_group(const Node& node, const Frame& frame);
  Value run_flat(bool second, Node* inner, const Frame& frame, Value value);
  /// Returns the global hooks, then the prepended hooks with the newest first, then the others.
  [[nodiscard]] std::vector<Node*> flat_order(ModuleId module, bool second) const;
  /// Returns the hooks whose post or unwind callbacks are due.
  [[nodiscard]] std::vector<Node*> in_phase(const Frame& frame, bool second);

  // hook_action.cpp
  /// Returns true if the observer wants the action left out.
  bool observe(const Node& node, ModuleId module, HookAction action) const;
  void observe_descent(ModuleId top, OperationId id) const;
  [[nodiscard]] bool is_overtaken(const Node& node) const;
  [[nodiscard]] bool switches_gradients_off(const Node& node, ModuleId module) const;

  [[nodiscard]] const Dialect& dialect(bool second = false) const {
    return rules_.of(second).dialect;
  }
  [[nodiscard]] bool is_flat(bool second) const {
    return dialect(second).order == Dialect::Order::flat;
  }

  ModuleTree tree_;
  Rules rules_;
  Observer observer_;
  HookHistory history_;

  ModuleId side_ = 0;
  /// A `clone` has set modules aside.
  bool has_spare_ = false;
  bool grad_ = false;
  /// The modules whose next forward throws.
  std::set<ModuleId> failing_;
  /// The reactions and exceptions that have had their one turn.
  std::set<Injection> spent_;

  std::vector<Edit> edits_;
  std::vector<Running> running_;
  std::size_t nested_operations_ = 0;
  std::size_t nested_hooks_ = 0;
  std::size_t nested_modules_ = 0;

  /// The innermost `call` operation in progress.
  OperationId calling_ = 0;
  OperationId next_id_ = 0;
  std::size_t events_so_far_ = 0;
  Time step_began_ = 0;
  Step step_;
  StepPlan plan_;
};

}  // namespace hookproof
