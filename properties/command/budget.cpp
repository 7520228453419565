#include "properties/command/budget.h"

#include <vector>

#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr std::size_t max_extra_programs = 2000;

std::vector<EventKind> callbacks_of(const Features& features, bool only_calls,
                                    bool has_exceptions) {
  std::vector<EventKind> kinds;
  const auto due = [&](EventKind kind, Feature feature, bool is_drawn) {
    if (features.has(feature) && is_drawn) kinds.push_back(kind);
  };
  due(EventKind::attach, Feature::attach, !only_calls);
  due(EventKind::pre, Feature::pre, true);
  due(EventKind::around, Feature::around, true);
  due(EventKind::post, Feature::post, true);
  due(EventKind::detach, Feature::attach, !only_calls);
  due(EventKind::unwind, Feature::always, has_exceptions && features.has(Feature::exceptions));
  due(EventKind::reset, Feature::state, !only_calls);
  return kinds;
}

std::vector<std::string> callbacks_left(const RequiredCoverage& required, const RunStats& covered) {
  std::vector<std::string> left;
  if (std::ranges::count(required.profiles, Family::hooks, family_of) == 0) return left;
  const bool has_exceptions = std::ranges::count(required.profiles, Profile::lifecycle) > 0;
  for (const bool second : {false, true}) {
    if (second && (!required.rules.second || required.only_calls)) break;
    const Features& features = required.rules.of(second).features;
    for (const EventKind kind : callbacks_of(features, required.only_calls, has_exceptions)) {
      const auto index = static_cast<std::size_t>(kind);
      const std::size_t of_second = covered.second_events[index];
      if (second ? of_second > 0 : covered.events[index] > of_second) continue;
      left.push_back(std::string(event_kind_names[index]) +
                     (second ? " of the second registry" : ""));
    }
  }
  return left;
}

std::vector<std::string> operations_left(const RequiredCoverage& required,
                                         const RunStats& covered) {
  std::vector<std::string> left;
  if (required.only_calls) return left;
  for (const std::size_t action : actions_in(required.profiles, required.rules)) {
    if (covered.operations[action] == 0) left.emplace_back(operation_keywords[action]);
  }
  for (const std::size_t syntax : syntaxes_in(required.profiles, required.rules)) {
    if (syntaxes()[syntax].family == Family::network) continue;
    const bool is_known_away = std::ranges::any_of(required.triggers, [&](const Trigger& trigger) {
      return trigger.syntax == syntax && trigger.tags.empty() && !trigger.excuses;
    });
    const std::string_view keyword = syntaxes()[syntax].keyword;
    const bool is_due = required.every_line && (!is_known_away || registers_hook(keyword));
    if (is_due && covered.statements[syntax] == 0) left.emplace_back(keyword);
  }
  return left;
}

/// A subject's networks share toggles by name, and it is enough that one of them has had each.
std::vector<std::string> toggles_left(const RequiredCoverage& required, const RunStats& covered) {
  std::vector<std::string> left;
  Words enabled;
  for (const NetworkInfo& network : required.rules.networks()) {
    const bool is_drawn = std::ranges::count(required.profiles, network.profile, profile_name) > 0;
    if (!is_drawn || !required.every_line) continue;
    for (const ToggleInfo& toggle : network.toggles) {
      if (covered.toggles[network.index_of(toggle)]) enabled.insert(toggle.name);
      if (required.rules.can_enable(toggle, network) &&
          std::ranges::count(left, toggle.name) == 0 &&
          std::ranges::none_of(network.with_needs(toggle), &ToggleInfo::is_refused))
        left.push_back(toggle.name);
    }
  }
  std::erase_if(left, [&](const std::string& name) { return enabled.contains(name); });
  return left;
}

/// A subject's only network needs all of its minimum. On one of several, it is enough that each
/// toggle has been on, or has had its program and was kept off by a known bug.
std::string minimum_left(const RequiredCoverage& required, const SearchResult& result) {
  if (result.minimum_left == 0) return "";
  if (required.rules.network())
    return counted(result.minimum_left, "program") + " of the plan's minimum never ran";
  std::vector<std::string> left;
  for (const Profile profile : required.profiles) {
    for (const NetworkInfo* network : networks_in(profile, required.rules)) {
      const auto was_never_on = [&](const ToggleInfo& toggle) {
        return required.rules.can_enable(toggle, *network) &&
               !result.run_stats.toggles[network->index_of(toggle)];
      };
      if (std::ranges::any_of(network->toggles, was_never_on)) left.push_back(network->name);
    }
  }
  return left.empty() ? "" : "these networks have toggles that never ran: " + joined(left);
}

}  // namespace

std::string RequiredCoverage::left_after(const SearchResult& result) const {
  std::vector<std::string> parts{minimum_left(*this, result)};
  const auto add = [&](const std::string& what, const std::vector<std::string>& names) {
    if (!names.empty()) parts.push_back("these " + what + " never ran: " + joined(names, ", "));
  };
  add("toggles", toggles_left(*this, result.run_stats));
  add("operations", operations_left(*this, result.run_stats));
  add("callbacks", callbacks_left(*this, result.run_stats));
  return joined(parts, "; ");
}

bool RequiredCoverage::keep_going(const SearchResult& result, double seconds_over) const {
  const bool lacks_a_profile = std::ranges::any_of(profiles, [&](Profile profile) {
    return result.by_profile[static_cast<std::size_t>(profile)] == 0;
  });
  return seconds_over < max_extra_seconds &&
         (result.programs < max_extra_programs || result.minimum_left > 0) &&
         (lacks_a_profile || !left_after(result).empty());
}

}  // namespace hookproof
