// How the network oracle writes the twin of a line.
#include <algorithm>

#include "model/oracles/network.h"

namespace hookproof {

bool NetworkOracle::updates(const Statement& call) const {
  const CallInfo& info = *network_.call(call["call"]);
  if (std::ranges::any_of(toggles_on(), &ToggleInfo::has_state)) return true;
  // A model may keep a buffer in the type of its latest call, which autocast has lowered.
  const auto has_lowered = [&](const std::string& name) {
    return network_.toggle(name)->coarse_rtol > 0;
  };
  if (call.is(NetworkLine::run) && side_.twin.keeps_the_model() &&
      std::ranges::any_of(side_.ever_on, has_lowered))
    return true;
  // An edited network's gradients add up until a `step`.
  if (call.is(NetworkLine::train)) return info.updates_when_trained || network_.is_edited;
  return info.updates_when_run || side_.states.contains("training");
}

void NetworkOracle::follow_updates(const Statement& call, const std::string& use, bool has_twin) {
  if (has_twin) {
    remember(call, network_.is_edited ? "" : use);
  } else {
    side_.unspecified.merge(Words(kinds_left.at("outputs")));
  }
  if (call.is(NetworkLine::raise) && !network_.is_edited) side_.unspecified.insert("weight");
}

TwinHistory::Setup NetworkOracle::setup(const std::string& use) const {
  Words wanted;
  for (const ToggleInfo* toggle : toggles_on()) {
    if (!is_in_twin(*toggle)) continue;
    for (const ToggleInfo* needed : network_.with_needs(*toggle)) wanted.insert(needed->name);
  }
  // A toggle's own tensors are edited too, and a reference has other ones.
  const bool may_imitate = !use.empty() && (!network_.is_edited || side_.twin.empty());
  TwinHistory::Setup lines;
  bool is_placed = side_.is_placed;
  if (is_placed) lines.emplace_back(0, network_line("place"));
  for (const Toggle& toggle : side_.on) {
    const ToggleInfo& info = *toggle.info;
    const bool imitates = may_imitate && info.has_reference && !info.unlike_reference.contains(use);
    if (wanted.contains(info.name)) {
      lines.emplace_back(0, network_line(imitates ? "imitate" : "enable", {info.name}));
      lines.back().as<Statement>()->set("options", toggle.line["options"]);
    }
    const bool moves_itself = wanted.contains(info.name) && !imitates;
    if (info.moves && !std::exchange(is_placed, true) && !moves_itself)
      lines.emplace_back(0, network_line("place"));
  }
  return lines;
}

bool NetworkOracle::would_lose_state(const TwinHistory::Setup& wanted) const {
  const auto has_state = [](const Toggle& on) { return on.info->has_state && on.has_run; };
  return side_.twin.renews_for(wanted) &&
         (network_.has_hidden_state || std::ranges::any_of(side_.on, has_state));
}

std::vector<Operation> NetworkOracle::twin(const Statement& last, const std::string& use) {
  const TwinHistory::Setup wanted = setup(use);
  if (would_lose_state(wanted)) {
    has_gap_ = true;
    return {};
  }
  std::vector<Operation> lines = side_.twin.lines_for(wanted);
  lines.emplace_back(0, last);
  return lines;
}

/// A toggle with no reference is in the twin too, so if another such toggle discards it, the twin
/// is as wrong as the model.
std::vector<Rival> NetworkOracle::rivals(const Statement& run) const {
  const auto on = toggles_on();
  const auto is_opaque = [](const ToggleInfo* toggle) {
    return toggle->changes_output && !toggle->has_reference;
  };
  std::vector<Rival> found;
  if (std::ranges::count_if(on, is_opaque) < 2 ||
      std::ranges::any_of(on, &ToggleInfo::is_process_wide))
    return found;
  for (const ToggleInfo* toggle : on) {
    const auto is_bound_to_it = [&](const ToggleInfo* other) {
      return other->needs.contains(toggle->name) || other->overrides.contains(toggle->name);
    };
    if (!is_opaque(toggle) || !toggle->needs.empty() || std::ranges::any_of(on, is_bound_to_it))
      continue;
    Rival rival{toggle->name, setup("run " + run["call"]), {}};
    const auto own = std::ranges::find_if(rival.without, [&](const Operation& line) {
      return (*line.as<Statement>())["toggle"] == toggle->name;
    });
    Operation enabling = std::move(*own);
    const bool is_newest = own + 1 == rival.without.end();
    rival.without.erase(own);
    rival.reordered = rival.without;
    rival.reordered.insert(is_newest ? rival.reordered.begin() : rival.reordered.end(), enabling);
    for (auto* lines : {&rival.without, &rival.reordered}) lines->emplace_back(0, run);
    found.push_back(std::move(rival));
  }
  return found;
}

void NetworkOracle::remember(const Statement& line, const std::string& use) {
  TwinHistory::Setup wanted = setup(use.empty() ? side_.training_use : use);
  if (would_lose_state(wanted)) {
    has_gap_ = true;
    side_.unspecified.merge(Words(kinds_left.at("outputs")));
  }
  side_.twin.reach(std::move(wanted));
  side_.twin.add({0, line});
}

}  // namespace hookproof
