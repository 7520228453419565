// The probe hooks on one real model. A block may run any number of times in a call, so the subject
// reports which probes fired in each entry into a block. The reference chain says what is right for
// one entry.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/program/failure.h"
#include "model/program/network.h"

namespace hookproof {

/// No library promises that its way of replacing a forward can be mixed with another's, or that a
/// removal which takes every hook spares a toggle's. A line that would need that has no effect.
class Probes {
 public:
  /// The toggles that are on, oldest first.
  using Toggles = std::span<const ToggleInfo* const>;

  /// This and remove() return false if the line has no effect.
  bool add(const Statement& line, const RegistryInfo& registry, Toggles on);
  /// It adds the probe's registry to `tags`, and the toggles that are newer than the probe.
  bool remove(const std::string& name, Toggles on, Words& tags);
  /// Whether the toggle may be enabled now.
  [[nodiscard]] bool allow(const ToggleInfo& toggle) const;
  /// Says that the toggle is being enabled or disabled.
  void note_edit(const ToggleInfo& toggle);

  [[nodiscard]] bool empty() const { return probes_.empty(); }
  /// Returns the names of the blocks and the registries that have a probe now, and each
  /// such pair as `REGISTRY@BLOCK`.
  [[nodiscard]] Words places() const;
  /// Returns what one entry should show, for each block and registry that has had a probe.
  [[nodiscard]] Observations expected() const;

 private:
  struct Probe {
    std::string name;
    std::string block;
    const RegistryInfo* registry;
    /// The toggles that were enabled after it.
    Words newer{};
    /// A toggle has edited a registry in which that may take every hook. The probe is not checked.
    bool is_indeterminate = false;
  };
  /// The operations for one block's reference chain in one registry.
  struct Chain {
    const RegistryInfo* registry = nullptr;
    std::vector<Operation> edits{};
    bool is_checked = true;
  };

  Chain& chain_of(const Probe& probe);

  std::vector<Probe> probes_;
  /// The key is what the chain's observations are about, such as `of torch on root.block`.
  std::map<std::string, Chain> chains_;
};

/// The kind of the observations, whose values are like `pre a, pre b, post a, post b`.
inline constexpr std::string_view probes_kind = "probes";

/// Sets the law and the phrase for an entry that showed `seen` in place of `due`.
void explain_probes(const Observation& due, const Observation& seen, Failure& failure);

}  // namespace hookproof
