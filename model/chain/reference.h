// The reference: operations in, expected steps out. reference.cpp has the edits, dispatch.cpp the
// calls, and reaction.cpp what happens inside a callback.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/chain/history.h"
#include "model/chain/hook_action.h"
#include "model/program/program.h"
#include "model/program/rules.h"
#include "model/chain/scoped.h"
#include "model/program/step_plan.h"
#include "model/program/trace.h"
#include "model/program/tree.h"

namespace hookproof {

/// The operation went over one of the limits on running a program.
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Reference {
 public:
  Reference(const std::vector<Module>& modules, const Rules& rules, Observer observer = {});
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  /// Takes the program's operations in order. Throws LimitError, and is then of no further use.
  Step apply(const Operation& operation);
  /// The last step.
  Step destroy();
  /// Of the latest step.
  [[nodiscard]] const StepPlan& plan() const { return plan_; }

  /// Takes the subject's word on a doubt, and on a state that it used in a relaxed call.
  void settle(const IndeterminateHook& hook, bool kept);
  void adopt(const Event& event);

  [[nodiscard]] const ModuleTree& tree() const { return tree_; }
  [[nodiscard]] const HookHistory& history() const { return history_; }
  [[nodiscard]] bool has_second_registry() const { return rules_.second.has_value(); }
  /// The side that operations now go to.
  [[nodiscard]] ModuleId side() const { return side_; }
  /// When the latest step began.
  [[nodiscard]] Time step_began() const { return step_began_; }
  /// The hooks that may be in memory: those on a module, or removed from one that still has some.
  [[nodiscard]] std::set<HookId> retained() const;
  /// Whether any hook is registered now, on either side.
  [[nodiscard]] bool has_hooks() const;

 private:
  /// The program's own exception.
  struct Thrown {};
  /// One call of one module.
  struct Frame {
    ModuleId module;
    Time began;
    /// What a flat registry had then.
    std::array<std::vector<Node*>, 2> flat{};
  };
  /// An attach or detach in progress. With no name, it concerns all the module's hooks.
  struct Edit {
    ModuleId module;
    std::optional<std::string> name;
    bool attaching;
    bool second;
    /// It is a recursive removal from `module`, which may or may not meet a hook added meanwhile.
    bool sweeps = false;
  };
  struct Running {
    ModuleId module;
    Point point;
    const Node* node;
  };

  // reference.cpp
  /// False if it was refused.
  bool perform(const Operation& operation, OperationId id);
  Node* add(const Operation& operation, OperationId id);
  void make_room(const Node& node, const std::vector<Node*>& others);
  [[nodiscard]] std::vector<Node*> victims(ModuleId module, const Remove& remove) const;
  void remove(ModuleId top, const Remove& remove, OperationId id);
  void take_out(const std::vector<Node*>& nodes, OperationId id, bool whole_module);
  void detach(Node& node, bool whole_module);
  void release(const std::vector<Node*>& nodes);
  void hook(const std::vector<Node*>& nodes);
  void list(ModuleId module, bool second);
  void reset(ModuleId top, bool recurse);
  void set_context(ModuleId top, const Context& context, OperationId id, ActionKind kind, bool throws);
  void clone(const Clone& clone, OperationId id);
  void copy_hooks(OperationId id);
  void collect(OperationId id) const;
  void destroy(ModuleId side);
  [[nodiscard]] bool is_retained(const Node& node) const;

  // dispatch.cpp
  bool call(const Operation& operation, OperationId id, std::size_t scopes_entered);
  Value enter(ModuleId module, Value value);
  Value run_from(Node* node, const Frame& frame, Value value);
  Value run_nested(Node& node, const Frame& frame, Value value);
  Value run_inward(Node& node, const Frame& frame, Value value);
  Value run_flat(bool second, Node* inner, const Frame& frame, Value value);
  void unwind_flat(const std::vector<Node*>& hooks, const std::set<const Node*>& done,
                   ModuleId module);
  [[nodiscard]] std::vector<Node*> flat_order(ModuleId module, bool second) const;
  [[nodiscard]] std::vector<Node*> in_phase(const Frame& frame, bool second);
  [[nodiscard]] bool switches_gradients_off(const Node& node, ModuleId module) const;
  Value forward(ModuleId module, Value value);

  // reaction.cpp
  Value callback(Node& node, ModuleId module, Point point, Value value = 0);
  void attachment(Node& node, Point point, bool whole_module);
  void react(const Node& node, Point point);
  [[nodiscard]] bool will_throw(const Node& node, Point point) const;
  [[nodiscard]] bool is_undefined(const Operation& operation, const Edit& edit) const;
  void note_overlap(const Node& node);
  void relax();
  /// True if the observer wants it left out.
  bool observe(const Node& node, ModuleId module, HookAction action) const;
  void observe_descent(ModuleId top, OperationId id) const;
  [[nodiscard]] bool is_overtaken(const Node& node) const;
  void emit(const Event& event);
  static void check_limit(std::size_t amount, std::size_t limit, const char* what);

  [[nodiscard]] const Dialect& dialect(bool second = false) const {
    return rules_.of(second).dialect;
  }

  ModuleTree tree_;
  Rules rules_;
  Observer observer_;
  HookHistory history_;

  ModuleId side_ = 0;
  bool has_spare_ = false;
  bool grad_ = false;
  std::set<ModuleId> failing_;
  std::set<Injection> spent_;

  std::vector<Edit> edits_;
  std::vector<Running> running_;
  std::size_t nested_operations_ = 0;
  std::size_t nested_hooks_ = 0;
  std::size_t nested_modules_ = 0;

  /// The innermost call in progress.
  OperationId calling_ = 0;
  OperationId next_id_ = 0;
  std::size_t events_so_far_ = 0;
  Time step_began_ = 0;
  Step step_;
  StepPlan plan_;
};

}  // namespace hookproof
