// A subject's traits, and which programs they allow.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hookproof/traits.h"
#include "model/program/program.h"

namespace hookproof {

inline constexpr auto feature_names =
    std::to_array<std::string_view>({"pre",        "around",       "post",       "state",
                                     "prepend",    "replace",      "global",     "always",
                                     "kwargs",     "nograd",       "attach",     "recurse",
                                     "list",       "find",         "exceptions", "failing_detach",
                                     "reactions",  "exact_names",  "sharing",    "context_scope",
                                     "hook_scope", "grad",         "reload",     "clone",
                                     "pickle",     "pickle_hooks", "drop",       "ties"});

constexpr std::string_view feature_name(Feature feature) {
  return feature_names[static_cast<std::size_t>(feature)];
}

struct Rules {
  /// It also decides whatever concerns a whole module: edits, copies, teardown and the operations
  /// that name no hook.
  Traits first;
  /// Of another registry on the same modules.
  std::optional<Traits> second{};
  /// For the other families of lines. Null if it has none.
  std::shared_ptr<const Vocabulary> vocabulary{};
  /// Whether the device is one.
  bool accelerator = false;

  [[nodiscard]] bool knows(std::string_view word) const {
    return vocabulary && vocabulary->contains(word);
  }
  [[nodiscard]] const Traits& of(bool is_second) const {
    return is_second && second ? *second : first;
  }
  [[nodiscard]] bool has(Feature feature) const { return first.features.has(feature); }
};

/// Both take the names that the manual uses, and throw std::invalid_argument with the choices.
Feature feature_named(std::string_view name);
void set_dialect_field(Dialect& dialect, std::string_view field, std::string_view value);

/// False for a subject that only has a vocabulary.
bool has_probes(const Rules& rules);

/// Why no registry can have these traits, or nothing if one can.
std::optional<std::string> contradiction(const Traits& traits);

/// The first thing that the operation, or one nested in it, needs and the subject lacks.
std::optional<std::string_view> lacking(const Operation& operation, const Rules& rules);
/// The same for a declaration, in a program of that family.
std::optional<std::string_view> lacking(const Module& module, Family family, const Rules& rules);
/// What either gives when it is the device that is lacking.
inline constexpr std::string_view an_accelerator = "accelerator";

}  // namespace hookproof
