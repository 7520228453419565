// A program is plain data: a module tree and a list of operations. Operations are total, so every
// subsequence of a program is a program.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hookproof {

/// An index into Program::modules.
using ModuleId = std::uint32_t;
/// The index of the `add` that made the hook, which tells apart hooks that share a name.
using HookId = std::uint32_t;

enum class ModuleKind : std::uint8_t { linear, sequential, conv2d, layernorm, attention };
inline constexpr std::array<std::string_view, 5> module_kind_names{"linear", "sequential", "conv2d",
                                                                   "layernorm", "attention"};

struct Module {
  std::string name;                ///< The last part of the path.
  std::optional<ModuleId> parent;  ///< A sequential declared earlier. Empty for a root.
  ModuleKind kind = ModuleKind::linear;
  bool operator==(const Module&) const = default;
};

/// Whether a hook has an around callback, and how often that calls inward.
enum class Around : std::uint8_t { none, once, skip, twice };
inline constexpr std::array<std::string_view, 4> around_names{"", "around", "skip", "twice"};

/// The callbacks that a hook has besides attach and detach.
struct Shape {
  bool pre = false;
  Around around = Around::none;
  bool post = false;
  bool state = false;
  bool operator==(const Shape&) const = default;

  [[nodiscard]] bool has_callback() const { return pre || post || around != Around::none; }
  [[nodiscard]] int inward_calls() const;
};

struct Add {
  std::string name;
  Shape shape;
  bool operator==(const Add&) const = default;
};
struct Remove {
  std::string name;
  bool recurse = false;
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
  bool operator==(const Call&) const = default;
};
struct List {
  bool operator==(const List&) const = default;
};

using Action = std::variant<Add, Remove, Reset, Context, Call, List>;
/// The keyword of each alternative of Action, in order.
inline constexpr std::array<std::string_view, std::variant_size_v<Action>> action_names{
    "add", "remove", "reset", "context", "call", "list"};

struct Operation {
  ModuleId module = 0;
  Action action;
  bool operator==(const Operation&) const = default;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&action);
  }
  template <class T>
  T* as() {
    return std::get_if<T>(&action);
  }

  /// The hook that it adds or removes, or null.
  [[nodiscard]] const std::string* hook_name() const;
  std::string* hook_name();
  /// The context that it sets, or null.
  [[nodiscard]] const std::string* context_name() const;
  std::string* context_name();
  /// Whether it reaches the module's descendants too.
  [[nodiscard]] bool recursive() const;
};

struct Program {
  std::vector<Module> modules;
  std::vector<Operation> operations;
  bool operator==(const Program&) const = default;
};

/// Parent and child relations, for a list of modules.
class ModuleTree {
 public:
  explicit ModuleTree(const std::vector<Module>& modules);

  [[nodiscard]] const std::vector<ModuleId>& children(ModuleId module) const {
    return children_[module];
  }
  /// The module and, with `recurse`, its descendants: parents first, siblings as declared.
  [[nodiscard]] std::vector<ModuleId> scope(ModuleId module, bool recurse = true) const;
  /// Whether `inner` is `outer` or one of its descendants.
  [[nodiscard]] bool contains(ModuleId outer, ModuleId inner) const;
  /// A root has depth 1.
  [[nodiscard]] std::size_t depth(ModuleId module) const;

 private:
  std::vector<std::optional<ModuleId>> parents_;
  std::vector<std::vector<ModuleId>> children_;
};

/// Makes one visitor out of several lambdas.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace hookproof
