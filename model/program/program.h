// A program is plain data: a module graph and a list of operations. Operations are total, so every
// subsequence of a program is a program.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hookproof/traits.h"
#include "model/program/statement.h"

namespace hookproof {

/// An index into Program::modules.
using ModuleId = std::uint32_t;
/// An operation's index, and for a nested one the way down to it as well. See nested_id().
using OperationId = std::uint32_t;
/// The id of the `add` that made the hook, which tells apart hooks that share a name.
using HookId = OperationId;

/// The layers, and then whole networks for the stock-hook lines.
enum class ModuleKind : std::uint8_t {
  linear,
  sequential,
  conv2d,
  layernorm,
  attention,
  transformer,
  flux,
  wan
};
inline constexpr std::array<std::string_view, 8> module_kind_names{
    "linear", "sequential", "conv2d", "layernorm", "attention", "transformer", "flux", "wan"};
inline constexpr std::size_t layer_kinds = 5;
constexpr std::string_view kind_name(ModuleKind kind) {
  return module_kind_names[static_cast<std::size_t>(kind)];
}
constexpr bool is_network(ModuleKind kind) { return static_cast<std::size_t>(kind) >= layer_kinds; }

/// One declaration.
struct Module {
  std::string name;                ///< The last part of the path.
  std::optional<ModuleId> parent;  ///< A sequential declared earlier. Empty for a root.
  ModuleKind kind = ModuleKind::linear;
  /// If set, this is only a further place of that earlier module, and no operation names it.
  std::optional<ModuleId> shares{};
  /// It is no place at all: `parent`, of any kind, holds the weight of the leaf `shares` too.
  bool tie = false;
  bool operator==(const Module&) const = default;
};

/// Whether a hook has an around callback, and how often that calls inward.
enum class Around : std::uint8_t { none, once, skip, twice };
inline constexpr std::array<std::string_view, 4> around_names{"", "around", "skip", "twice"};

/// Where a nested operation runs: in one of a hook's callbacks, or as a scope round a call.
enum class Point : std::uint8_t { attach, pre, around, post, detach, unwind, scope };
inline constexpr std::array<std::string_view, 7> point_names{"attach", "pre",    "around", "post",
                                                             "detach", "unwind", "in"};
constexpr std::string_view point_name(Point point) {
  return point_names[static_cast<std::size_t>(point)];
}
inline constexpr std::array throwing_points{Point::attach, Point::pre, Point::around, Point::post,
                                            Point::detach};

/// A hook's callbacks besides attach and detach, and how it is registered.
struct HookSpec {
  bool pre = false;
  Around around = Around::none;
  bool post = false;
  bool state = false;
  bool prepend = false;
  bool replace = false;
  bool global = false;
  bool always = false;
  bool kwargs = false;
  bool nograd = false;
  /// It goes to the second of two registries on the module.
  bool second = false;
  /// A bit for each Point.
  std::uint8_t throws = 0;
  bool operator==(const HookSpec&) const = default;

  [[nodiscard]] bool has_callback() const { return pre || post || around != Around::none; }
  [[nodiscard]] int inward_calls() const;
  [[nodiscard]] bool has(Point point) const;
  /// Gives the hook that callback, if it lacks it.
  void include(Point point);
  [[nodiscard]] bool throws_at(Point point) const;
  void set_throw(Point point, bool on = true);
  /// A global hook's pre callback is handed no keywords.
  [[nodiscard]] bool sees_keyword() const { return kwargs && !global; }
};

/// The plain flags. Each has the name of the feature that it needs.
struct Flag {
  Feature feature;
  bool HookSpec::* member;
};
inline constexpr auto flags = std::to_array<Flag>({{Feature::pre, &HookSpec::pre},
                                                   {Feature::post, &HookSpec::post},
                                                   {Feature::state, &HookSpec::state},
                                                   {Feature::prepend, &HookSpec::prepend},
                                                   {Feature::replace, &HookSpec::replace},
                                                   {Feature::global, &HookSpec::global},
                                                   {Feature::always, &HookSpec::always},
                                                   {Feature::kwargs, &HookSpec::kwargs},
                                                   {Feature::nograd, &HookSpec::nograd}});

struct Add {
  std::string name;
  HookSpec spec;
  bool operator==(const Add&) const = default;
};
struct Remove {
  std::string name;
  bool recurse = false;
  bool second = false;
  bool operator==(const Remove&) const = default;
};
struct Reset {
  bool recurse = false;
  bool operator==(const Reset&) const = default;
};
struct Context {
  std::optional<std::string> name;  ///< Empty clears the context.
  bool operator==(const Context&) const = default;
};
struct Call {
  bool kwargs = false;
  bool operator==(const Call&) const = default;
};
struct List {
  bool second = false;
  bool operator==(const List&) const = default;
};
/// The module's next forward throws.
struct Fail {
  bool operator==(const Fail&) const = default;
};
/// Saves the module's weights and loads them again.
struct Reload {
  bool operator==(const Reload&) const = default;
};
struct Grad {
  bool on = false;
  bool operator==(const Grad&) const = default;
};
/// Copies all modules, sets the originals aside and goes on with the copies.
struct Clone {
  bool saved = false;
  bool operator==(const Clone&) const = default;
};
/// Goes on with the modules that were set aside.
struct Swap {
  bool operator==(const Swap&) const = default;
};
/// Destroys the modules, and goes on with those set aside or else with new ones.
struct Drop {
  bool operator==(const Drop&) const = default;
};
/// Collects garbage, and looks for what should have gone with it.
struct Collect {
  bool operator==(const Collect&) const = default;
};

/// Those up to List can be nested, and those up to Reload name a module.
using Action = std::variant<Add, Remove, Reset, Context, Call, List, Fail, Reload, Grad, Clone,
                            Swap, Drop, Collect, Statement>;
/// The keyword of each alternative of Action but the last, in order.
inline constexpr std::array<std::string_view, std::variant_size_v<Action> - 1> operation_keywords{
    "add",    "remove", "reset", "context", "call", "list",   "fail",
    "reload", "grad",   "clone", "swap",    "drop", "collect"};
inline constexpr std::size_t core_actions = 6;
inline constexpr std::size_t module_actions = 8;

struct Nested;

struct Operation {
  Operation(ModuleId target, Action what);

  /// Zero if the action names none.
  ModuleId module;
  Action action;
  /// An add's reactions, or a call's scopes with the outermost first.
  std::vector<Nested> nested;
  bool operator==(const Operation&) const;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&action);
  }
  template <class T>
  T* as() {
    return std::get_if<T>(&action);
  }

  [[nodiscard]] std::string_view keyword() const;
  [[nodiscard]] Family family() const;
  [[nodiscard]] bool names_module() const;
  /// Whether it only shows what the operations before it did.
  [[nodiscard]] bool is_read_only() const;
  /// The hook that it adds or removes, or null.
  [[nodiscard]] const std::string* hook_name() const;
  std::string* hook_name();
  /// The context that it sets, or null.
  [[nodiscard]] const std::string* context_name() const;
  std::string* context_name();
  /// Whether it reaches the module's descendants too.
  [[nodiscard]] bool recursive() const;
  /// Whether it goes to the second registry.
  [[nodiscard]] bool second() const;
  /// Sends an add, remove or list to the second registry, or to the first.
  void set_second(bool second);
};

struct Nested {
  Point point = Point::pre;
  Operation operation;
  bool operator==(const Nested&) const = default;
};

struct Program {
  std::vector<Module> modules;
  std::vector<Operation> operations;
  /// Programs that run first in the same process, for a failure that needs what they leave behind.
  /// They have no earlier ones of their own, and only this program is judged.
  std::vector<Program> earlier{};
  bool operator==(const Program&) const = default;

  /// That of its first operation.
  [[nodiscard]] Family family() const;
  /// Null if no operation has that id.
  [[nodiscard]] const Operation* find(OperationId id) const;
  Operation* find(OperationId id);
  /// Takes out an operation, nested or not, with what is nested in it.
  void erase(OperationId id);
};

/// Why the operation cannot stand in a program of that family with these modules, if it cannot.
std::optional<std::string> validate(const Operation& operation, Family family,
                                  const std::vector<Module>& modules);

/// Whether an operation with that keyword puts a hook on something.
bool registers_hook(std::string_view keyword);

/// The id of `parent`'s nested operation at `index`.
OperationId nested_id(OperationId parent, std::size_t index);
/// The index of the operation on whose line it stands.
std::size_t top_index(OperationId id);

/// Calls `visit(operation, id)` for an operation and then for each one nested in it.
template <class Op, class Visit>
void for_each_nested(Op& operation, OperationId id, const Visit& visit) {
  visit(operation, id);
  for (std::size_t i = 0; i < operation.nested.size(); ++i) {
    for_each_nested(operation.nested[i].operation, nested_id(id, i), visit);
  }
}
template <class MaybeConstProgram, class Visit>
void for_each_operation(MaybeConstProgram& program, const Visit& visit) {
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    for_each_nested(program.operations[i], static_cast<OperationId>(i), visit);
  }
}

/// `a, b, c`.
std::string joined(std::span<const std::string_view> words);

/// Makes one visitor out of several lambdas.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace hookproof
