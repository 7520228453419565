#include "properties/engine/generate/pairs.h"

#include <functional>
#include <numeric>

#include "properties/engine/generate/parts.h"
#include "properties/engine/generate/writer.h"

namespace hookproof {
namespace {

using Toggles = std::vector<const ToggleInfo*>;

/// Enables the toggles in their order, and disables them in any, with calls in between. With
/// `is_first_visit`, the newest is cycled under the others, and the oldest goes first, which is the
/// order that libraries get wrong more often.
Program stacked(Random& random, const NetworkInfo& network, Toggles toggles,
                const std::function<std::string(const ToggleInfo&)>& options_of,
                bool is_first_visit) {
  Writer writer(network);
  const auto use = [&](const ToggleInfo& toggle) {
    writer.line("run", {random.pick(calls_for(toggle, network))});
  };
  // What the newest toggle needs has pairs of its own, and their faults would hide this pair's.
  const auto is_drawn = [&](const ToggleInfo* one) { return std::ranges::count(toggles, one) > 0; };
  if (std::ranges::count_if(network.with_needs(*toggles.back()), is_drawn) == 1 &&
      random.percent(80))
    writer.prepare(*toggles.back());
  if (random.percent(20)) use(*toggles.front());
  for (const ToggleInfo* toggle : toggles) {
    if (is_first_visit && toggle == toggles.back())
      writer.prepare(*toggle).line("cycle", {toggle->name});
    if (!writer.is_on(*toggle)) writer.on(*toggle, options_of(*toggle));
    if (toggle != toggles.back() && random.percent(is_first_visit ? 50 : 25)) use(*toggle);
  }
  Words calls;
  for (const ToggleInfo* toggle : toggles) calls.insert(random.pick(calls_for(*toggle, network)));
  for (const std::string& call : calls) writer.line("run", {call});
  const std::string call = random.pick(std::vector(calls.begin(), calls.end()));
  writer.line(random.pick(std::array{"run", "run", "train", "repeat"}), {call});
  if (random.percent(30)) writer.line("save", {}, "pretrained", "pretrained");
  if (network.allows_threads && random.percent(30)) writer.overlap_each();
  const Toggles all = toggles;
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

/// A pair whose first toggle needs its second is left out, since it gives the other order's lines.
std::vector<Toggles> pairs_of(const NetworkInfo& network, const Toggles& all) {
  std::vector<Toggles> pairs;
  for (const ToggleInfo* first : all) {
    const Toggles needed = network.with_needs(*first);
    for (const ToggleInfo* second : all) {
      if (std::ranges::count(needed, second) == 0 && !network.are_exclusive(*first, *second))
        pairs.push_back({first, second});
    }
  }
  return pairs;
}

/// Goes through all numbers below `size`, from a place and with a stride that the seed chooses.
std::size_t shuffled(std::size_t index, std::size_t size, std::uint64_t seed) {
  std::size_t stride = size * 3 / 8 + seed % 5;
  while (std::gcd(stride, size) != 1) ++stride;
  return (seed % size + index * stride) % size;
}

std::size_t most_choices_of(const Toggles& toggles) {
  std::size_t most = 1;
  for (const ToggleInfo* toggle : toggles) {
    for (const ToggleOption& option : toggle->options) most = std::max(most, option.choices.size());
  }
  return most;
}

}  // namespace

Toggles toggles_of(const NetworkInfo& network, const Rules& rules) {
  Toggles found;
  for (const ToggleInfo& toggle : network.toggles) {
    if (rules.can_enable(toggle, network)) found.push_back(&toggle);
  }
  return found;
}

std::vector<std::string> calls_for(const ToggleInfo& toggle, const NetworkInfo& network) {
  std::vector<std::string> all(network.calls.size());
  std::ranges::transform(network.calls, all.begin(), &CallInfo::name);
  return toggle.calls.empty() ? all : toggle.calls;
}

PairVisits::PairVisits(const std::vector<const NetworkInfo*>& networks, const Rules& rules,
                       std::uint64_t seed)
    : seed_(seed) {
  std::vector<std::pair<const NetworkInfo*, Toggles>> pairs;
  Words seen;
  for (const NetworkInfo* network : networks) {
    for (Toggles& pair : pairs_of(*network, toggles_of(*network, rules))) {
      if (seen.insert(pair[0]->name + " " + pair[1]->name).second)
        pairs.emplace_back(network, std::move(pair));
    }
  }
  for (std::size_t place = 0; place < pairs.size(); ++place) {
    const auto& [network, pair] = pairs[shuffled(place, pairs.size(), seed)];
    for (std::size_t round = 0; round < most_choices_of(pair); ++round)
      visits_.push_back({network, pair, place, round});
  }
  std::ranges::stable_sort(visits_, {}, &Visit::round);
}

Program PairVisits::program(Random& random, std::size_t index) const {
  const Visit& visit = visits_[index];
  // Each option begins at a choice of its own, and takes the next one at each visit.
  Random starts(rc::Random({seed_, visit.place, 1, 0}));
  const auto options_of = [&](const ToggleInfo& toggle) {
    std::string options;
    for (const auto& [name, choices] : toggle.options) {
      const std::size_t choice = (starts.below(choices.size()) + visit.round) % choices.size();
      if (choice > 0) options = with_option(options, name, choices[choice]);
    }
    return options;
  };
  return stacked(random, *visit.network, visit.toggles, options_of, visit.round == 0);
}

Program with_pair(Random& random, const NetworkInfo& network, const Rules& rules,
                  std::uint64_t seed, std::size_t index) {
  const Toggles all = toggles_of(network, rules);
  const std::vector<Toggles> pairs = pairs_of(network, all);
  if (pairs.empty()) return generate_network(random, network);
  Toggles toggles = pairs[shuffled(index, pairs.size(), seed)];
  for (std::size_t left = random.pick({0, 1, 1, 2}); left > 0; --left) {
    const ToggleInfo* other = random.pick(all);
    const auto is_in_the_way = [&](const ToggleInfo* on) {
      return on == other || network.are_exclusive(*on, *other);
    };
    if (std::ranges::any_of(toggles, is_in_the_way)) continue;
    toggles.insert(toggles.begin() + static_cast<std::ptrdiff_t>(random.below(toggles.size() + 1)),
                   other);
  }
  const auto options_of = [&](const ToggleInfo& toggle) { return draw_options(random, toggle); };
  return stacked(random, network, std::move(toggles), options_of, false);
}

}  // namespace hookproof
