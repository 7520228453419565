#include "model/program/network.h"

#include <algorithm>

namespace hookproof {
namespace {

template <class Info>
const Info* named(const std::vector<Info>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Info::name);
  return found == all.end() ? nullptr : &*found;
}

bool needs_itself(const NetworkInfo& network, const ToggleInfo& toggle) {
  Words reached = toggle.needs;
  for (std::size_t before = 0; before != reached.size();) {
    before = reached.size();
    for (const std::string& name : Words(reached))
      reached.merge(Words(network.toggle(name)->needs));
  }
  return reached.contains(toggle.name);
}

std::optional<std::string> unknown_partner(const NetworkInfo& network, const ToggleInfo& toggle) {
  for (const auto& [verb, names] : {std::pair{" needs ", &toggle.needs},
                                    {" excludes ", &toggle.excludes},
                                    {" overrides ", &toggle.overrides}}) {
    for (const std::string& name : *names) {
      if (network.toggle(name)) continue;
      return "the toggle " + toggle.name + verb + name +
             ", which is not a toggle. Correct that name, or declare the toggle";
    }
  }
  return std::nullopt;
}

}  // namespace

const std::map<std::string, Words> kinds_left{
    {"outputs", {"output", "gradient", "update", "weight", "process"}},
    {"training", {"mode", "output", "gradient", "update", "weight", "process"}},
    {"weights", {"weight"}},
    {"devices", {"device"}},
    {"types", {"type"}},
    {"requires_grad", {"requires_grad", "trainable"}},
    {"hooks", {"hooks", "kept-hook"}},
    {"memory", {"more-memory"}},
    {"keys", {"keys"}},
    {"process", {"process"}},
    {"ties", {"tie", "gradient"}}};

bool NetworkInfo::has(const Syntax& line) const {
  return line.network_line && std::ranges::count(lacked, line.network_line) == 0 &&
         (is_edited || !line.is_edit) &&
         (line.network_line != NetworkLine::configure || !switches.empty());
}

const ToggleInfo* NetworkInfo::toggle(std::string_view word) const { return named(toggles, word); }
const CallInfo* NetworkInfo::call(std::string_view word) const { return named(calls, word); }
const RegistryInfo* NetworkInfo::registry(std::string_view word) const {
  return word.empty() && !registries.empty() ? registries.data() : named(registries, word);
}

const std::vector<ToggleOption>& NetworkInfo::options_of(const Statement& line) const {
  const ToggleInfo* its = toggle(line["toggle"]);
  return its ? its->options : switches;
}

std::vector<const ToggleInfo*> NetworkInfo::with_needs(const ToggleInfo& wanted) const {
  std::vector<const ToggleInfo*> order;
  for (const std::string& word : wanted.needs) {
    for (const ToggleInfo* needed : with_needs(*toggle(word))) {
      if (std::ranges::count(order, needed) == 0) order.push_back(needed);
    }
  }
  order.push_back(&wanted);
  return order;
}

bool NetworkInfo::are_exclusive(const ToggleInfo& one, const ToggleInfo& other) const {
  for (const ToggleInfo* a : with_needs(one)) {
    for (const ToggleInfo* b : with_needs(other)) {
      if (a->excludes.contains(b->name) || b->excludes.contains(a->name)) return true;
    }
  }
  return false;
}

std::optional<std::string> contradiction(const NetworkInfo& network) {
  if (network.calls.empty()) return "it has no calls. Declare at least one";
  if (network.first_toggle + network.toggles.size() > max_toggles) {
    return "it has more than " + std::to_string(max_toggles) + " toggles. Split it in two";
  }
  for (const CallInfo& call : network.calls) {
    if (network.call(call.name) != &call) return "two calls are named " + call.name;
  }
  for (const ToggleInfo& toggle : network.toggles) {
    if (network.toggle(toggle.name) != &toggle) return "two toggles are named " + toggle.name;
    if (auto wrong = unknown_partner(network, toggle)) return wrong;
    const auto left = std::ranges::find_if_not(
        toggle.leaves, [](const std::string& each) { return kinds_left.contains(each); });
    if (left != toggle.leaves.end()) {
      return "the toggle " + toggle.name + " leaves '" + *left + "', which is not checked. " +
             "Choose from " + joined(kinds_left, ", ", [](auto& each) { return each.first; });
    }
    for (const std::string& call : toggle.calls) {
      if (!network.call(call))
        return "the toggle " + toggle.name + " names " + call + ", which is not a call";
    }
  }
  for (const ToggleInfo& toggle : network.toggles) {
    if (needs_itself(network, toggle))
      return "the toggle " + toggle.name + " needs itself, so it can never be on. Change `needs`";
  }
  for (const ToggleInfo& toggle : network.toggles) {
    if (!network.are_exclusive(toggle, toggle)) continue;
    return "the toggle " + toggle.name + " can never be on. Change its `needs` or `excludes`";
  }
  return std::nullopt;
}

std::optional<std::string_view> unknown_word(const Statement& line, const NetworkInfo& network) {
  if (!network.has(line.syntax())) return line.syntax().keyword;
  const ToggleInfo* toggle = network.toggle(line["toggle"]);
  if (line.has("toggle") && !toggle) return line["toggle"];
  for (const char* slot : {"call", "other"}) {
    if (line.has(slot) && !network.call(line[slot])) return line[slot];
  }
  if (line.is(NetworkLine::probe) && !network.registry(line["via"])) return line["via"];
  if (line.has("prepend") && !network.registry(line["via"])->traits.features.has(Feature::prepend))
    return line["prepend"];
  for (const char* slot : {"module", "in"}) {
    if (line.has(slot) && !network.takes_tree && !network.modules.contains(line[slot]))
      return line[slot];
  }
  for (const std::string_view word : split(line["options"])) {
    const std::size_t equals = word.find('=');
    const ToggleOption* option = named(network.options_of(line), word.substr(0, equals));
    if (!option || std::ranges::count(option->choices, word.substr(equals + 1)) == 0) return word;
  }
  return std::nullopt;
}

}  // namespace hookproof
