#include "properties/engine/run/search_stats.h"

namespace hookproof {
namespace {

template <class MaybeConstStats, class Visit>
void for_each_count(MaybeConstStats& search_stats, const Visit& visit) {
  const auto each = [&](const std::string& group, auto& counts, const auto& names) {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      visit(group + "/" + std::string(names[i]), counts[i]);
    }
  };
  auto& covered = search_stats.run_stats;
  visit("programs", search_stats.programs);
  each("programs", search_stats.by_profile, profile_names);
  each("operations", covered.operations, operation_keywords);
  for (std::size_t i = 0; i < syntaxes().size(); ++i) {
    const char* group = syntaxes()[i].family == Family::network ? "network lines/" : "operations/";
    visit(group + std::string(syntaxes()[i].keyword), covered.statements[i]);
  }
  each("events", covered.events, event_kind_names);
  each("events of the second registry", covered.second_events, event_kind_names);
  each("forwards", covered.forwards, module_kind_names);
  for (const auto& [name, member] : run_counters) visit(std::string(name), covered.*member);
  visit("left out/programs cut short by known bugs", search_stats.cut_short);
  visit("left out/operations lost to known bugs", search_stats.operations_lost);
}

}  // namespace

std::string toggle_key(std::string_view network, std::string_view toggle) {
  return std::string("toggles/").append(network).append(network.empty() ? "" : "/").append(toggle);
}

void SearchStats::count(const GeneratedProgram& drawn, bool met_known_bug) {
  ++programs;
  ++by_profile[static_cast<std::size_t>(drawn.profile)];
  if (drawn.was_cut_short || met_known_bug) ++cut_short;
  operations_lost += drawn.operations_lost;
}

void SearchStats::merge(const SearchStats& other) {
  programs += other.programs;
  for (std::size_t i = 0; i < by_profile.size(); ++i) by_profile[i] += other.by_profile[i];
  cut_short += other.cut_short;
  operations_lost += other.operations_lost;
  run_stats.merge(other.run_stats);
}

double SearchStats::share_lost() const {
  const std::size_t lost = operations_lost + run_stats.lost;
  const std::size_t drawn = lost + run_stats.total_operations();
  return drawn == 0 ? 0 : static_cast<double>(lost) / static_cast<double>(drawn);
}

NamedCounts SearchStats::named(const Rules& rules) const {
  NamedCounts counts;
  for_each_count(*this, [&](const std::string& name, std::size_t count) {
    if (count > 0) counts[name] = count;
  });
  for (const NetworkInfo& network : rules.networks()) {
    for (const ToggleInfo& toggle : network.toggles) {
      if (run_stats.toggles[network.index_of(toggle)])
        counts[toggle_key(network.name, toggle.name)] = 1;
    }
  }
  return counts;
}

SearchStats SearchStats::from(const NamedCounts& counts, const Rules& rules) {
  SearchStats search_stats;
  for_each_count(search_stats, [&](const std::string& name, std::size_t& count) {
    if (const auto found = counts.find(name); found != counts.end()) count = found->second;
  });
  for (const NetworkInfo& network : rules.networks()) {
    for (const ToggleInfo& toggle : network.toggles) {
      search_stats.run_stats.toggles[network.index_of(toggle)] =
          counts.contains(toggle_key(network.name, toggle.name));
    }
  }
  return search_stats;
}

}  // namespace hookproof
