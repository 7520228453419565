// What a subject can do and which choices its library has made, and so which programs it is given.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hookproof/traits.h"
#include "model/program/network.h"
#include "model/program/program.h"

namespace hookproof {

using detail::feature_names;
constexpr std::string_view feature_name(Feature feature) {
  return feature_names.at(static_cast<std::size_t>(feature));
}

/// A library's deliberate choices that change what a statement should do. docs/gradients.md
/// gives the evidence for each, under the same name with hyphens.
struct StatementDialect {
  /// A scope of pack hooks cannot be opened inside another.
  bool scopes_do_not_nest = false;
  /// The output of a module that has a backward hook cannot be changed in place.
  bool hooked_output_is_fixed = false;
  /// A change in place through a view sends the gradient through that view's own hooks.
  bool change_consumes_view = false;
  /// After a change in place, a view's hooks see only the gradient of what used the view before.
  bool view_hooks_stay_behind = false;
  /// While a tensor's hooks run, a hook that is removed no longer runs, or one that is added does.
  bool removal_is_live = false;
  bool adding_is_live = false;

  /// Compiling a whole graph refuses tensor hooks.
  bool whole_refuses_taps = false;
  /// A whole graph is traced once, so it does not see later edits to the modules' hooks.
  bool whole_traces_once = false;
  /// Compiled code does not notice the first hook that is added to an empty table.
  bool empty_tables_are_unguarded = false;
};

/// What a subject declares about statements.
struct Capabilities {
  /// The keywords that it supports, `ties`, and each slot that may be other than its default, as
  /// `NAME` for all values or as `NAME=VALUE` for one.
  Words words;
  StatementDialect dialect{};
  std::vector<NetworkInfo> networks{};
};

struct Rules {
  /// The first registry also decides whatever concerns a whole module: edits during a call, copies,
  /// teardown, and the operations that name no hook.
  Traits first;
  /// Another registry on the same modules, if there is one.
  std::optional<Traits> second{};
  /// Null if the subject supports no statement.
  std::shared_ptr<const Capabilities> statements{};
  /// Whether the subject runs on an accelerator.
  bool accelerator = false;

  /// Whether Capabilities::words has the word. Throws std::logic_error if no subject could have it.
  [[nodiscard]] bool knows(std::string_view word) const;
  [[nodiscard]] StatementDialect statement_dialect() const {
    return statements ? statements->dialect : StatementDialect{};
  }
  [[nodiscard]] std::span<const NetworkInfo> networks() const {
    return statements ? statements->networks : std::span<const NetworkInfo>();
  }
  /// Returns the network of that name, or null. A subject's only network has no name.
  [[nodiscard]] const NetworkInfo* network(std::string_view name = {}) const;
  /// Returns null unless the program is a network's, and the subject has that network.
  [[nodiscard]] const NetworkInfo* network_of(const Program& program) const {
    return program.family() == Family::network ? network(program.network) : nullptr;
  }
  /// Returns the number of processes that perform the program together.
  [[nodiscard]] std::size_t ranks_of(const Program& program) const;
  /// Whether those all get the same inputs. A twin makes each rank's call in turn, and cannot do so
  /// if calls update something that it cannot put back, such as a toggle's own counter.
  [[nodiscard]] bool ranks_share_inputs(const Program& program) const;
  /// Returns the largest value of a measure, such as the seconds, over all networks, or else zero.
  template <class Number>
  [[nodiscard]] Number most_of(Number NetworkInfo::* measure) const {
    return networks().empty() ? 0 : *std::ranges::max_element(networks(), {}, measure).*measure;
  }
  /// False if the toggle, or one that it needs, lacks an accelerator.
  [[nodiscard]] bool can_enable(const ToggleInfo& toggle, const NetworkInfo& network) const;
  [[nodiscard]] const Traits& of(bool is_second) const {
    return is_second && second ? *second : first;
  }
  [[nodiscard]] bool has(Feature feature) const { return first.features.has(feature); }
};

/// These take the names that the manual uses. For an unknown name they throw std::invalid_argument,
/// whose message lists the choices.
Feature feature_named(std::string_view name);
void set_dialect_field(Dialect& dialect, std::string_view field, std::string_view value);
void set_dialect_flag(StatementDialect& dialect, std::string_view flag);

/// False for a subject that supports statements only.
bool has_probes(const Rules& rules);

/// Whether one of the program's lines would enable a toggle of `network` that has that property.
bool enables_toggle_that(bool ToggleInfo::* holds, const Program& program,
                         const NetworkInfo& network);

/// These return the reason if no library could make that declaration.
std::optional<std::string> contradiction(const Traits& traits);
std::optional<std::string> contradiction(const Capabilities& capabilities);

/// Returns the first feature or word that the operation, or one nested in it, needs and the subject
/// lacks. If an accelerator is what it lacks, the result is `an_accelerator`.
/// `network` is the name on the program's `network` line.
std::optional<std::string_view> lacking(const Operation& operation, const Rules& rules,
                                        std::string_view network = {});
/// The same for a module that the program declares.
std::optional<std::string_view> lacking(const Module& module, const Program& program,
                                        const Rules& rules);
inline constexpr std::string_view an_accelerator = "accelerator";
/// What lacking() returns for a network's line if the subject lacks that network.
inline constexpr std::string_view a_network = "a network";

}  // namespace hookproof
