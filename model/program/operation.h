// The operations of a program. To add one, define its struct here and list it in Action. The
// compiler then points at each place that must handle it. CONTRIBUTING.md lists those places.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "model/program/hook_spec.h"
#include "model/program/statement.h"

namespace hookproof {

/// An index into Program::modules.
using ModuleId = std::uint32_t;

/// What is true of every operation of one kind.
struct ActionInfo {
  /// What the operation works on: no module, the module that it names, or that module's whole tree.
  enum class Reach : std::uint8_t { none, module, tree };

  std::string_view keyword;
  Reach reach = Reach::none;
  /// A subject that lacks this feature is never given the operation.
  std::optional<Feature> needs{};
  /// The operation belongs to the core profile, and may be nested in another operation.
  bool is_core = false;
  /// The operation changes nothing, and only shows what the operations before it did.
  bool is_read_only = false;
};
using Reach = ActionInfo::Reach;

struct Add {
  static constexpr ActionInfo info{.keyword = "add", .reach = Reach::module, .is_core = true};
  std::string name;
  HookSpec spec;
  bool operator==(const Add&) const = default;
};
struct Remove {
  static constexpr ActionInfo info{.keyword = "remove", .reach = Reach::module, .is_core = true};
  std::string name;
  bool recurse = false;
  bool second = false;
  bool operator==(const Remove&) const = default;
};
/// Discards the states of the module's stateful hooks.
struct Reset {
  static constexpr ActionInfo info{"reset", Reach::module, Feature::state, true};
  bool recurse = false;
  bool operator==(const Reset&) const = default;
};
/// Chooses which of its states each stateful hook in the tree uses.
struct Context {
  static constexpr ActionInfo info{"context", Reach::tree, Feature::state, true};
  std::optional<std::string> name;  ///< Without a name, the context is cleared.
  bool operator==(const Context&) const = default;
};
struct Call {
  static constexpr ActionInfo info{"call", Reach::tree, std::nullopt, true, true};
  bool kwargs = false;
  bool operator==(const Call&) const = default;
};
struct List {
  static constexpr ActionInfo info{"list", Reach::module, Feature::list, true, true};
  bool second = false;
  bool operator==(const List&) const = default;
};
/// Makes the module's next forward throw.
struct Fail {
  static constexpr ActionInfo info{"fail", Reach::module, Feature::exceptions};
  bool operator==(const Fail&) const = default;
};
/// Saves the module's weights and loads them again.
struct Reload {
  static constexpr ActionInfo info{"reload", Reach::tree, Feature::reload};
  bool operator==(const Reload&) const = default;
};
/// Switches gradients on or off.
struct Grad {
  static constexpr ActionInfo info{.keyword = "grad", .needs = Feature::grad};
  bool on = false;
  bool operator==(const Grad&) const = default;
};
/// Copies all modules, sets the originals aside and goes on with the copies.
struct Clone {
  static constexpr ActionInfo info{.keyword = "clone", .needs = Feature::clone};
  bool saved = false;  ///< The copy is made by saving and loading.
  bool operator==(const Clone&) const = default;
};
/// Goes on with the modules that were set aside.
struct Swap {
  static constexpr ActionInfo info{.keyword = "swap", .needs = Feature::clone};
  bool operator==(const Swap&) const = default;
};
/// Destroys the modules, and goes on with those that were set aside, or else with new ones.
struct Drop {
  static constexpr ActionInfo info{.keyword = "drop", .needs = Feature::drop};
  bool operator==(const Drop&) const = default;
};
/// Collects garbage, and looks for hooks and modules that should have gone with it.
struct Collect {
  static constexpr ActionInfo info{
      .keyword = "collect", .needs = Feature::drop, .is_read_only = true};
  bool operator==(const Collect&) const = default;
};

/// The core operations come first, and Statement comes last.
using Action = std::variant<Add, Remove, Reset, Context, Call, List, Fail, Reload, Grad, Clone,
                            Swap, Drop, Collect, Statement>;

/// An operation with no fields is fully described by its ActionInfo, so the code that parses,
/// prints and exports operations handles all such kinds at once.
template <class T>
concept WithoutFields = std::is_empty_v<T>;

/// Calls `make` with the std::in_place_index of each probe-hook operation, and returns the results.
template <class Make>
constexpr auto for_each_kind(Make make) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{make(std::in_place_index<Index>)...};
  }(std::make_index_sequence<std::variant_size_v<Action> - 1>());
}
/// These tables are indexed by Action::index().
inline constexpr auto action_infos =
    for_each_kind([]<std::size_t Index>(std::in_place_index_t<Index>) {
      return std::variant_alternative_t<Index, Action>::info;
    });
inline constexpr auto operation_keywords = for_each_kind(
    []<std::size_t Index>(std::in_place_index_t<Index>) { return action_infos[Index].keyword; });
inline constexpr auto core_actions =
    static_cast<std::size_t>(std::ranges::count(action_infos, true, &ActionInfo::is_core));
static_assert(std::ranges::is_partitioned(action_infos, &ActionInfo::is_core));

/// Returns the probe-hook operation with that index in Action, with every field at its default.
Action default_action(std::size_t index);

struct Nested;

struct Operation {
  Operation(ModuleId target, Action what);

  /// Zero if the action names no module.
  ModuleId module;
  Action action;
  /// For an add, the operations that its callbacks perform, which are called reactions. For a call,
  /// the scopes that it runs in, outermost first.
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
  [[nodiscard]] bool is_read_only() const;
  /// Returns the name of the hook that it adds or removes, or null.
  [[nodiscard]] const std::string* hook_name() const;
  std::string* hook_name();
  /// Returns the name of the context that it sets, or null.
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

/// Whether an operation with that keyword puts a hook on something.
bool registers_hook(std::string_view keyword);

/// Makes one visitor out of several lambdas.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace hookproof
