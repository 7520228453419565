// What a registry can do, and what it chooses to do. Public; docs/laws.md explains each value.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace hookproof {

/// Programs use only what a registry declares. A file that needs more is refused as unsupported.
enum class Feature : std::uint8_t {
  // What a hook can have. `state` brings the operations reset and context.
  pre,
  around,
  post,
  state,
  prepend,
  replace,
  global,
  always,
  kwargs,
  nograd,
  // The core profile.
  attach,   ///< Hooks get attach and detach callbacks.
  recurse,  ///< Removal and reset can include descendants.
  list,
  find,
  // The lifecycle profile.
  exceptions,
  failing_detach,  ///< A detach callback may throw. Needs `list`.
  reactions,       ///< Callbacks may edit registries and call modules.
  exact_names,     ///< A name is taken while its attach runs, and free while its detach runs.
  sharing,
  context_scope,
  hook_scope,
  grad,
  reload,
  clone,
  pickle,
  pickle_hooks,
  drop,
  ties,
  thread,  ///< Another thread may edit a registry while a callback waits. For C++ subjects only.
};

namespace detail {
/// How programs, messages and Python adapters write each Feature, in the same order.
inline constexpr auto feature_names = std::to_array<std::string_view>(
    {"pre",     "around",        "post",       "state",          "prepend",   "replace",
     "global",  "always",        "kwargs",     "nograd",         "attach",    "recurse",
     "list",    "find",          "exceptions", "failing_detach", "reactions", "exact_names",
     "sharing", "context_scope", "hook_scope", "grad",           "reload",    "clone",
     "pickle",  "pickle_hooks",  "drop",       "ties",           "thread"});
}  // namespace detail

class Features {
 public:
  constexpr Features(std::initializer_list<Feature> features = {}) {
    for (const Feature feature : features) set(feature);
  }
  constexpr void set(Feature feature, bool on = true) {
    bits_ = on ? bits_ | bit(feature) : bits_ & ~bit(feature);
  }
  [[nodiscard]] constexpr bool has(Feature feature) const { return (bits_ & bit(feature)) != 0; }

 private:
  static constexpr std::uint64_t bit(Feature feature) {
    return std::uint64_t{1} << static_cast<unsigned>(feature);
  }
  std::uint64_t bits_ = 0;
};

/// Deliberate choices. Each changes the one expected trace.
struct Dialect {
  /// The newest hook is outermost; or all pre callbacks, then all post callbacks, oldest first.
  enum class Order : std::uint8_t { nested, flat };
  enum class Duplicate : std::uint8_t { refused, stacks };
  /// With `all`, a removal takes every hook of the module, whatever the name.
  enum class Removal : std::uint8_t { by_name, all };
  /// With `reattaches`, an add detaches the module's hooks and attaches them again.
  enum class Append : std::uint8_t { plain, reattaches };
  /// Which hooks a call runs when its module's hooks are edited meanwhile: those at its start,
  /// those at the start of each phase, or those of its start that are still there.
  enum class Edits : std::uint8_t { snapshot, per_phase, live, unspecified };
  /// With `deferred`, detach waits for the calls that use the hook.
  enum class Detach : std::uint8_t { at_once, deferred };
  enum class Copy : std::uint8_t { hooked, bare };
  /// What a reset does to a hook's context, besides discarding its states.
  enum class Reset : std::uint8_t { clears, keeps };
  /// What happens to the hooks that are still registered when their module is destroyed.
  enum class Teardown : std::uint8_t { silent, detaches };

  Order order = Order::nested;
  Duplicate duplicate = Duplicate::refused;
  Removal removal = Removal::by_name;
  Append append = Append::plain;
  Edits edits = Edits::snapshot;
  Detach detach = Detach::at_once;
  Copy copy = Copy::hooked;
  Reset reset = Reset::clears;
  Teardown teardown = Teardown::silent;
};

struct Traits {
  Features features{};
  Dialect dialect{};
};

}  // namespace hookproof
