// Programs for the networks that a library's subject comes with. There are too many pairs of
// toggles for a table, so a search first tries each toggle alone. Then it goes once through the
// pairs, and meanwhile the networks take turns.
#include <numeric>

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
  /// Each toggle once, then with its other choices, then on its other networks, and then disturbed.
  std::vector<Single> first;
  /// The other choices on the other networks. Every fourth of the later programs is one of these.
  std::vector<Single> later;
};

std::vector<const ToggleInfo*> toggles_of(const NetworkInfo& network, const Rules& rules) {
  std::vector<const ToggleInfo*> found;
  for (const ToggleInfo& toggle : network.toggles) {
    if (rules.can_enable(toggle, network)) found.push_back(&toggle);
  }
  return found;
}

/// Returns that choice of each option that has so many.
std::string words_of_choice(const ToggleInfo& toggle, std::size_t choice) {
  std::string words;
  for (const ToggleOption& option : toggle.options) {
    if (choice < option.choices.size()) words += " " + option.choices[choice];
  }
  return words;
}

Singles singles_of(const std::vector<const NetworkInfo*>& networks, const Rules& rules) {
  std::array<std::vector<Single>, 4> rounds;
  Singles singles;
  Words seen;
  for (const NetworkInfo* network : networks) {
    for (const ToggleInfo* toggle : toggles_of(*network, rules)) {
      const bool is_first = seen.insert(toggle->name).second;
      rounds[is_first ? 0 : 2].push_back({network, toggle, 0, !is_first});
      if (is_first) rounds[3].push_back({.network = network, .toggle = toggle, .disturbs = true});
      for (std::size_t choice = 1;; ++choice) {
        const std::string words = words_of_choice(*toggle, choice);
        if (words.empty()) break;
        const bool is_new = seen.insert(toggle->name + words).second;
        (is_new ? rounds[1] : singles.later).push_back({network, toggle, choice, !is_new});
      }
    }
  }
  for (const auto& round : rounds) std::ranges::copy(round, std::back_inserter(singles.first));
  return singles;
}

std::vector<std::string> calls_for(const ToggleInfo& toggle, const NetworkInfo& network) {
  std::vector<std::string> all(network.calls.size());
  std::ranges::transform(network.calls, all.begin(), &CallInfo::name);
  return toggle.calls.empty() ? all : toggle.calls;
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
  if (!toggle->can_disable || choice > 0) return writer.take();
  if (!toggle->moves) writer.line("raise", {calls.front()});
  return writer.off(*toggle).line("run", {calls.front()}).finish();
}

/// Enables the toggles in their order, and disables them in any, with calls in between. With
/// `is_first_visit`, the newest is cycled under the others, and the oldest goes first, which is the
/// order that libraries get wrong more often.
Program stacked(Random& random, const NetworkInfo& network, std::vector<const ToggleInfo*> toggles,
                bool is_first_visit = false) {
  Writer writer(network);
  const auto use = [&](const ToggleInfo& toggle) {
    writer.line("run", {random.pick(calls_for(toggle, network))});
  };
  // What the newest toggle needs has pairs of its own, and their faults would hide this pair's.
  const auto is_drawn = [&](const ToggleInfo* one) { return std::ranges::count(toggles, one) > 0; };
  if (std::ranges::count_if(network.with_needs(*toggles.back()), is_drawn) == 1 &&
      (is_first_visit || random.percent(50)))
    writer.prepare(*toggles.back());
  if (random.percent(20)) use(*toggles.front());
  for (const ToggleInfo* toggle : toggles) {
    if (is_first_visit && toggle == toggles.back())
      writer.prepare(*toggle).line("cycle", {toggle->name});
    if (!writer.is_on(*toggle)) writer.on(*toggle, draw_options(random, *toggle));
    if (toggle != toggles.back() && random.percent(is_first_visit ? 50 : 25)) use(*toggle);
  }
  Words calls;
  for (const ToggleInfo* toggle : toggles) calls.insert(random.pick(calls_for(*toggle, network)));
  for (const std::string& call : calls) writer.line("run", {call});
  const std::string call = random.pick(std::vector(calls.begin(), calls.end()));
  writer.line(random.pick(std::array{"run", "run", "train", "repeat"}), {call});
  if (random.percent(30)) writer.line("save", {}, "pretrained", "pretrained");
  if (network.allows_threads && random.percent(30)) writer.overlap_each();
  const std::vector<const ToggleInfo*> all = toggles;
  std::erase_if(toggles, [](const ToggleInfo* toggle) { return !toggle->can_disable; });
  if (toggles.empty()) return writer.take();
  while (!toggles.empty()) {
    const ToggleInfo* toggle = is_first_visit ? toggles.front() : random.pick(toggles);
    std::erase(toggles, toggle);
    writer.off(*toggle);
    use(*random.pick(toggles.empty() ? all : toggles));
  }
  return writer.finish();
}

struct Pair {
  const NetworkInfo* network;
  std::vector<const ToggleInfo*> toggles;
};

std::vector<Pair> pairs_of(const NetworkInfo& network, const std::vector<const ToggleInfo*>& all) {
  std::vector<Pair> pairs;
  for (const ToggleInfo* first : all) {
    for (const ToggleInfo* second : all) {
      if (first != second && !network.are_exclusive(*first, *second))
        pairs.push_back({&network, {first, second}});
    }
  }
  return pairs;
}

/// Returns each ordered pair of toggles once, on the first network that has it.
std::vector<Pair> distinct_pairs(const std::vector<const NetworkInfo*>& networks,
                                 const Rules& rules) {
  std::vector<Pair> pairs;
  Words seen;
  for (const NetworkInfo* network : networks) {
    for (Pair& pair : pairs_of(*network, toggles_of(*network, rules))) {
      if (seen.insert(pair.toggles[0]->name + " " + pair.toggles[1]->name).second)
        pairs.push_back(std::move(pair));
    }
  }
  return pairs;
}

/// Goes through all the pairs, from a place and with a stride that the seed chooses.
const Pair& pair_at(const std::vector<Pair>& pairs, std::uint64_t seed, std::size_t index) {
  std::size_t stride = pairs.size() * 3 / 8 + seed % 5;
  while (std::gcd(stride, pairs.size()) != 1) ++stride;
  return pairs[(seed % pairs.size() + index * stride) % pairs.size()];
}

/// Takes the network's next pair, and often adds another toggle or two.
Program with_pair(Random& random, const NetworkInfo& network,
                  const std::vector<const ToggleInfo*>& all, std::uint64_t seed,
                  std::size_t index) {
  const std::vector<Pair> pairs = pairs_of(network, all);
  if (pairs.empty()) return generate_network(random, network);
  auto toggles = pair_at(pairs, seed, index).toggles;
  for (std::size_t left = random.pick({0, 1, 1, 2}); left > 0; --left) {
    const ToggleInfo* other = random.pick(all);
    const auto is_in_the_way = [&](const ToggleInfo* on) {
      return on == other || network.are_exclusive(*on, *other);
    };
    if (std::ranges::any_of(toggles, is_in_the_way)) continue;
    toggles.insert(toggles.begin() + static_cast<std::ptrdiff_t>(random.below(toggles.size() + 1)),
                   other);
  }
  return stacked(random, network, std::move(toggles));
}

Program draw(Random& random, std::uint64_t seed, std::size_t index,
             const std::vector<const NetworkInfo*>& networks, const Rules& rules) {
  const auto [first, later] = singles_of(networks, rules);
  if (index < first.size()) return alone(random, first[index]);
  index -= first.size();
  std::vector<const NetworkInfo*> probed = networks;
  std::erase_if(probed, [](const NetworkInfo* network) { return network->registries.empty(); });
  if (index < probed.size()) return copied_with_probes(*probed[index]);
  index -= probed.size();
  if (index % 4 == 0 && index / 4 < later.size()) return alone(random, later[index / 4]);
  index -= std::min((index + 3) / 4, later.size());
  const std::vector<Pair> pairs = distinct_pairs(networks, rules);
  if (index % 2 == 0 && index / 2 < pairs.size()) {
    const Pair& pair = pair_at(pairs, seed, index / 2);
    return stacked(random, *pair.network, pair.toggles, true);
  }
  index -= std::min((index + 1) / 2, pairs.size());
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
             : with_pair(random, *network, toggles_of(*network, rules), seed, own - own / 4);
}

}  // namespace

Program generate_shipped(Random& random, std::uint64_t seed, std::size_t index, Profile profile,
                         const Rules& rules) {
  Program program = draw(random, seed, index, networks_in(profile, rules), rules);
  restrict_to(rules, program);
  return program;
}

}  // namespace hookproof
