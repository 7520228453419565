// What the engine knows of a network: its toggles and calls as they were declared, and what was
// measured by running them. docs/networks.md is the manual.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookproof/traits.h"
#include "model/program/statement.h"

namespace hookproof {

/// The counters that processes share have room for this many toggles, over all of a subject's
/// networks.
inline constexpr std::size_t max_toggles = 16384;
inline constexpr std::size_t max_ranks = 16;

/// Two tensors agree if no element is off by more than `atol` plus `rtol` times the largest value.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  /// Only a toggle that has a tolerance and is still on may give results of another type.
  bool allows_other_types = false;
  /// A weight that began at zero then holds nothing but steps, whose errors may be as large as it.
  bool has_stepped = false;
};

/// For each thing that a toggle may leave, the kinds of observation that are then not compared.
extern const std::map<std::string, Words> kinds_left;

/// A keyword argument of a toggle's `enable`, or a network's switch. The first choice is the
/// default.
struct ToggleOption {
  std::string name;
  std::vector<std::string> choices;
};

struct ToggleInfo {
  /// The word that programs use, and the name as it was declared, which may hold spaces.
  std::string name;
  std::string title{};
  bool can_disable = true;
  bool changes_output = false;
  bool has_reference = false;
  bool wraps = false;
  /// It returns a model with none of the old modules, so it would lose whatever was on those.
  bool rebuilds = false;
  bool moves = false;
  bool offloads_parameters = false;
  bool offloads_buffers = false;
  bool needs_accelerator = false;
  bool trains = true;
  /// It moves the model, and yet promises that two threads can call the model at once.
  bool allows_threads = false;
  Words needs{};
  Words excludes{};
  /// What it is meant not to restore, as keys of `kinds_left`.
  Words leaves{};
  Tolerance tolerance{};
  std::vector<ToggleOption> options{};
  /// While it is on, the model can be saved, and can be given other weights.
  bool saves = false;
  bool loads = false;
  /// Further tags for triggers, such as `cache`, and the calls that show it if not all do.
  Words kinds{};
  std::vector<std::string> calls{};
  /// The toggles whose effect it is meant to take away.
  Words overrides{};
  /// For a ready-made toggle: tags that say what it is, whatever the user has called it. Those
  /// under a key such as `level=leaf` hold for that choice of an option, and those under "" always
  /// do.
  std::map<std::string, Words> origin{};
  /// It keeps the ranks' gradients equal, so a program that enables it runs on several ranks.
  bool synchronises = false;
  /// Its library says that the optimizer must be made after it has been switched.
  bool needs_new_optimizer = false;
  /// It rounds so coarsely that it magnifies the errors which any other tolerance allows, to this.
  double coarse_rtol = 0;

  // The rest is measured, by enabling the toggle on a fresh build.
  /// The library declines it even on a fresh build.
  bool is_refused = false;
  /// The library declines to disable it even if it is alone, both before calls and after them.
  bool is_never_disabled = false;
  /// It acts on the whole process, and so on a model's copy too.
  bool is_process_wide = false;
  /// Calls go through a compiler, where entries into modules cannot be seen.
  bool compiles = false;
  /// It has state of its own that calls update.
  bool has_state = false;
  bool replaces_forward = false;
  /// It adds, splits or converts parameters, so that an optimizer takes other steps.
  bool adds_weights = false;
  /// The model is still on the accelerator after it has been disabled.
  bool stays_on_device = false;
  /// The lines, such as `train logits`, in which it draws other random numbers than its reference.
  /// There the twin enables the toggle itself.
  Words unlike_reference{};
  /// The name of the registry that it replaces forwards with, or an empty text.
  std::string registry{};
  /// A few of the modules that it changes.
  std::vector<std::string> blocks{};

  /// Whether it is a feature of training loops, as autocast, quantisation and sharding are.
  [[nodiscard]] bool is_for_training() const { return synchronises || kinds.contains("training"); }
};

struct CallInfo {
  std::string name;
  bool has_gradient = false;
  /// The call changes what later calls see, such as BatchNorm's statistics.
  bool updates_when_run = false;
  bool updates_when_trained = false;
  /// The first call leaves hooks on the model.
  bool installs_hooks = false;
  /// It draws random numbers, so that another seed gives it other inputs.
  bool draws = false;
};

/// A registry that probe hooks can go through.
struct RegistryInfo {
  std::string name;
  Traits traits{};
  /// Its hooks work by replacing a module's forward.
  bool replaces_forward = false;
};

struct NetworkInfo {
  std::vector<ToggleInfo> toggles{};
  std::vector<CallInfo> calls{};
  /// The settings with which the model is built and called, such as a flag of its configuration.
  std::vector<ToggleOption> switches{};
  /// They were derived from an architecture, so there are too many for every check to try.
  bool has_derived_switches = false;
  /// The first is the framework's own.
  std::vector<RegistryInfo> registries{};
  /// The path of each module that a line may name, and the few that generated programs use.
  Words modules{};
  std::vector<std::string> blocks{};
  /// The lines that the subject cannot perform.
  std::vector<NetworkLine> lacked{};
  /// Names each part of a call's result that is neither a tensor, a number nor a string.
  std::string not_compared{};
  /// Names the toggles whose libraries are missing, and says how to install those.
  std::string not_run{};
  /// The most time and memory that one build and one call took.
  double seconds = 0;
  std::size_t megabytes = 0;
  /// The model has `save_pretrained` and `from_pretrained`.
  bool can_save_pretrained = false;
  /// Two threads may call the model at once.
  bool allows_threads = false;
  /// Programs also update, convert and copy the model while its toggles are on.
  bool is_edited = false;
  /// Programs also load the model as a new process would.
  bool restarts = false;
  /// The model is built from the modules that a program declares.
  bool takes_tree = false;
  /// Tags for how the model is built, such as `tied` if two modules share a weight.
  Words traits{};
  /// Calls update something that cannot be carried over to a fresh build, such as a closure.
  bool has_hidden_state = false;
  /// It is declared as a training stack, by an optimizer or by its ranks.
  bool is_trained = false;
  /// A program runs on this many ranks if it enables a toggle that synchronises, or else always.
  std::size_t ranks = 1;
  bool is_always_on_ranks = false;

  /// The name is empty for a subject's only network. No search draws one that has no profile.
  std::string name{};
  std::string profile = "network";
  /// The number of toggles in the subject's earlier networks.
  std::size_t first_toggle = 0;

  /// Whether it is worth sharing programs among its toggles, and keeping checksums for its twins.
  [[nodiscard]] bool is_large() const { return megabytes >= 64; }
  /// Whether the subject can perform the line, and the declaration asks for such lines.
  [[nodiscard]] bool has(const Syntax& line) const;
  [[nodiscard]] bool has(std::string_view word) const { return has(network_line(word).syntax()); }
  /// Returns the toggle's index among those of all the subject's networks.
  [[nodiscard]] std::size_t index_of(const ToggleInfo& own) const {
    return first_toggle + static_cast<std::size_t>(&own - toggles.data());
  }
  /// These return null if there is none of that name. An empty name means the first registry.
  [[nodiscard]] const ToggleInfo* toggle(std::string_view word) const;
  [[nodiscard]] const CallInfo* call(std::string_view word) const;
  [[nodiscard]] const RegistryInfo* registry(std::string_view word) const;
  /// Returns what the line's `options` choose among: its toggle's options, or else the switches.
  [[nodiscard]] const std::vector<ToggleOption>& options_of(const Statement& line) const;

  /// Returns what the toggle needs, directly or not, and then the toggle, in an order to enable
  /// them. The network must have no contradiction().
  [[nodiscard]] std::vector<const ToggleInfo*> with_needs(const ToggleInfo& wanted) const;
  /// Whether the two toggles, or any that they need, may not be on together.
  [[nodiscard]] bool are_exclusive(const ToggleInfo& one, const ToggleInfo& other) const;
};

/// Returns what to change if the names, `needs` or `excludes` cannot be right.
std::optional<std::string> contradiction(const NetworkInfo& network);

/// Returns the first name or option in a network's line that this network does not have.
std::optional<std::string_view> unknown_word(const Statement& line, const NetworkInfo& network);

}  // namespace hookproof
