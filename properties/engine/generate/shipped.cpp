// Programs for the networks that a library's subject comes with. There are too many pairs of
// toggles for a table, so a search first tries each toggle alone. Then it goes through the pairs,
// and meanwhile the networks take turns.
#include "properties/engine/generate/pairs.h"
#include "properties/engine/generate/parts.h"
#include "properties/engine/generate/writer.h"

namespace hookproof {
namespace {

struct Single {
  const NetworkInfo* network;
  const ToggleInfo* toggle;
  /// Each option takes its choice of this index, if it has that many.
  std::size_t choice = 0;
  /// The toggle has been tried on an earlier network, so this program does a little more.
  bool is_repeat = false;
  /// The program has exceptions, other weights and a copy in place of the usual lines.
  bool disturbs = false;
};

struct Singles {
  /// Each toggle once, then each with its other choices, and then each on its other networks.
  std::vector<Single> first;
  /// Each toggle disturbed, and then the other choices on the other networks. Every fourth of the
  /// later programs is one of these.
  std::vector<Single> later;
};

/// Returns that choice of each option that has so many.
std::string words_of_choice(const ToggleInfo& toggle, std::size_t choice) {
  std::string words;
  for (const ToggleOption& option : toggle.options) {
    if (choice < option.choices.size()) words += " " + option.choices[choice];
  }
  return words;
}

Singles singles_of(const std::vector<const NetworkInfo*>& networks, const Rules& rules) {
  std::array<std::vector<Single>, 3> rounds;
  Singles singles;
  Words seen;
  for (const NetworkInfo* network : networks) {
    for (const ToggleInfo* toggle : toggles_of(*network, rules)) {
      const bool is_first = seen.insert(toggle->name).second;
      rounds[is_first ? 0 : 2].push_back({network, toggle, 0, !is_first});
      if (is_first)
        singles.later.push_back({.network = network, .toggle = toggle, .disturbs = true});
      for (std::size_t choice = 1;; ++choice) {
        const std::string words = words_of_choice(*toggle, choice);
        if (words.empty()) break;
        const bool is_new = seen.insert(toggle->name + words).second;
        (is_new ? rounds[1] : singles.later).push_back({network, toggle, choice, !is_new});
      }
    }
  }
  std::ranges::stable_partition(singles.later, &Single::disturbs);
  for (const auto& round : rounds) std::ranges::copy(round, std::back_inserter(singles.first));
  return singles;
}

/// Takes the toggle through exceptions, other weights and a copy.
Program disturbed(Random& random, const NetworkInfo& network, const ToggleInfo& toggle) {
  const std::string call = calls_for(toggle, network).front();
  Writer writer(network);
  writer.on(toggle, draw_options(random, toggle)).raise_in_each(network.blocks);
  writer.line("load").line("run", {call}).line("clone").line("run", {call});
  return writer.off(toggle).run().line("swap").line("run", {call}).take();
}

/// A probe that is added to a copy must not take the place of one that was copied.
Program copied_with_probes(const NetworkInfo& network) {
  const std::string& block = network.blocks.front();
  Writer writer(network);
  writer.line("probe", {"a", block}).line("clone", {}, "saved", "saved");
  if (network.draws_restarts) writer.set("restart", "restart");
  return writer.line("probe", {"b", block}).run().line("swap").run().take();
}

Program alone(Random& random, const Single& single) {
  const auto& [network, toggle, choice, is_repeat, disturbs] = single;
  if (disturbs) return disturbed(random, *network, *toggle);
  std::string options;
  for (const ToggleOption& option : toggle->options) {
    if (choice > 0 && choice < option.choices.size())
      options = with_option(options, option.name, option.choices[choice]);
  }
  Writer writer(*network);
  if (is_repeat && choice == 0) writer.run();
  writer.on(*toggle, options);
  const std::vector<std::string> calls = calls_for(*toggle, *network);
  for (const std::string& call : calls) writer.line("run", {call});
  // The second call meets what the first has left behind.
  writer.line("run", {calls.front()})
      .line("train", {calls.front()})
      .line("save", {}, "pretrained", is_repeat && choice > 0 ? "pretrained" : "");
  if (!is_repeat && choice == 0) writer.line("repeat", {calls.back()});
  if (!toggle->can_disable || (is_repeat && choice > 0)) return writer.take();
  if (!toggle->moves && choice == 0) writer.line("raise", {calls.front()});
  return writer.off(*toggle).line("run", {calls.front()}).finish();
}

Program draw(Random& random, std::uint64_t seed, std::size_t index,
             const std::vector<const NetworkInfo*>& networks, const Rules& rules) {
  const auto [first, later] = singles_of(networks, rules);
  if (index < first.size()) return alone(random, first[index]);
  index -= first.size();
  if (!networks.front()->registries.empty() && index-- == 0)
    return copied_with_probes(*networks.front());
  if (index % 4 == 0 && index / 4 < later.size()) return alone(random, later[index / 4]);
  index -= std::min((index + 3) / 4, later.size());
  const PairVisits visits(networks, rules, seed);
  if (index % 3 < 2 && index - index / 3 < visits.size())
    return visits.program(random, index - index / 3);
  index -= std::min(index - index / 3, visits.size());
  std::vector<std::pair<const NetworkInfo*, std::size_t>> turns;
  for (std::size_t turn = 0; turn < std::ranges::max(networks, {}, &NetworkInfo::turns)->turns;
       ++turn) {
    for (const NetworkInfo* network : networks) {
      if (turn < network->turns) turns.emplace_back(network, turn);
    }
  }
  const auto [network, turn] = turns[index % turns.size()];
  const std::size_t own = index / turns.size() * network->turns + turn;
  // Every fourth program of a network is a random one, with probes, copies and exceptions. Only
  // those have edits, so an edited network gets no others.
  return own % 4 == 3 || network->is_edited
             ? generate_network(random, *network)
             : with_pair(random, *network, rules, seed, own - own / 4);
}

}  // namespace

Program generate_shipped(Random& random, std::uint64_t seed, std::size_t index, Profile profile,
                         const Rules& rules) {
  Program program = draw(random, seed, index, networks_in(profile, rules), rules);
  restrict_to(rules, program);
  return program;
}

}  // namespace hookproof
