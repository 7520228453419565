#include "model/oracles/probes.h"

#include <algorithm>

#include "model/chain/reference.h"

namespace hookproof {
namespace {

bool takes_all(const RegistryInfo& registry) {
  return registry.traits.dialect.removal == Dialect::Removal::all;
}

/// Whether the toggle would hide or lose a probe of that registry, or replace forwards in another
/// way than it does.
bool clashes(const ToggleInfo& toggle, const RegistryInfo& registry) {
  return toggle.compiles || toggle.rebuilds ||
         (registry.replaces_forward && toggle.replaces_forward && toggle.registry != registry.name);
}

std::string one_entry(const RegistryInfo& registry, const std::vector<Operation>& edits) {
  Reference reference({{"block", std::nullopt}}, {registry.traits});
  for (const Operation& edit : edits) reference.apply(edit);
  std::vector<std::string> callbacks;
  for (const Event& event : reference.apply({0, Call{}}).events) {
    if (event.hook == no_hook) continue;
    const std::string kind(event_kind_names[static_cast<std::size_t>(event.kind)]);
    callbacks.push_back(kind + " " + *edits[event.hook].hook_name());
  }
  return callbacks.empty() ? "none" : joined(callbacks);
}

/// Returns the callbacks of an entry, such as `pre a`.
std::multiset<std::string> callbacks_in(const std::string& entry) {
  std::multiset<std::string> callbacks;
  for (std::size_t at = 0; entry != "none" && at < entry.size();) {
    const std::size_t end = std::min(entry.find(", ", at), entry.size());
    callbacks.insert(entry.substr(at, end - at));
    at = end + 2;
  }
  return callbacks;
}

}  // namespace

Probes::Chain& Probes::chain_of(const Probe& probe) {
  const std::string about = "of " + probe.registry->name + " on " + probe.block;
  return chains_.try_emplace(about, Chain{probe.registry}).first->second;
}

bool Probes::add(const Statement& line, const RegistryInfo& registry, Toggles on) {
  const auto is_in_the_way = [&](const Probe& other) {
    const bool both_replace = registry.replaces_forward && other.registry->replaces_forward;
    return other.name == line["hook"] || (both_replace && other.registry != &registry);
  };
  if (std::ranges::any_of(probes_, is_in_the_way) ||
      std::ranges::any_of(on,
                          [&](const ToggleInfo* toggle) { return clashes(*toggle, registry); })) {
    return false;
  }
  const Probe& probe = probes_.emplace_back(Probe{line["hook"], line["module"], &registry});
  const HookSpec spec{.pre = true, .post = true, .prepend = line.has("prepend")};
  chain_of(probe).edits.emplace_back(0, Add{probe.name, spec});
  return true;
}

bool Probes::remove(const std::string& name, Toggles on, Words& tags) {
  const auto found = std::ranges::find(probes_, name, &Probe::name);
  if (found == probes_.end() || found->is_indeterminate) return false;
  const Probe probe = *found;  // NOLINT(performance-unnecessary-copy-initialization): it is erased.
  if (takes_all(*probe.registry) &&
      std::ranges::count(on, probe.registry->name, &ToggleInfo::registry) > 0)
    return false;
  tags.insert(probe.registry->name);
  for (const ToggleInfo* toggle : on) {
    if (probe.newer.contains(toggle->name))
      tags.insert({"under:" + toggle->name, "under:" + toggle->registry});
  }
  chain_of(probe).edits.emplace_back(0, Remove{name});
  std::erase_if(probes_, [&](const Probe& other) {
    return other.name == name || (takes_all(*probe.registry) && other.registry == probe.registry &&
                                  other.block == probe.block);
  });
  return true;
}

bool Probes::allow(const ToggleInfo& toggle) const {
  return std::ranges::none_of(probes_,
                              [&](const Probe& p) { return clashes(toggle, *p.registry); });
}

void Probes::note_edit(const ToggleInfo& toggle) {
  for (Probe& probe : probes_) {
    probe.newer.insert(toggle.name);
    if (toggle.registry != probe.registry->name || !takes_all(*probe.registry)) continue;
    probe.is_indeterminate = true;
    chain_of(probe).is_checked = false;
  }
}

Words Probes::places() const {
  Words names;
  for (const Probe& probe : probes_) {
    const std::string& registry = probe.registry->name;
    names.insert({probe.block, registry, registry + "@" + probe.block});
  }
  return names;
}

Observations Probes::expected() const {
  Observations entries;
  for (const auto& [about, chain] : chains_) {
    if (chain.is_checked)
      entries.push_back({std::string(probes_kind), about, one_entry(*chain.registry, chain.edits)});
  }
  return entries;
}

void explain_probes(const Observation& due, const Observation& seen, Failure& failure) {
  const auto expected = callbacks_in(due.value);
  const auto actual = callbacks_in(seen.value);
  const auto is_expected = [&](const std::string& callback) { return expected.contains(callback); };
  failure.law = expected == actual                         ? Law::order
                : std::ranges::all_of(actual, is_expected) ? Law::once
                                                           : Law::gone;
  failure.phrase =
      failure.topic() + " fired as [" + seen.value + "] instead of [" + due.value + "]";
}

}  // namespace hookproof
