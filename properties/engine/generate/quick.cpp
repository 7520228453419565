#include "properties/engine/generate/quick.h"

#include <algorithm>
#include <map>

#include "properties/engine/generate/random.h"
#include "properties/engine/generate/writer.h"

namespace hookproof {
namespace {

using Row = NetworkPlan::Row;
using Rows = std::vector<Row>;

/// A call comes before the last toggle, since a model may keep something from it.
void switch_and_call(Writer& writer, const Row& row) {
  const ToggleInfo& first = *row.first.toggle;
  const ToggleInfo& second = *row.second.toggle;
  const bool is_needed = std::ranges::count(row.network->with_needs(second), &first) > 0;
  if (&first != &second) writer.prepare_beside(second, first).on(row.first);
  if (&first == &second || !(is_needed || second.needs.empty())) writer.run();
  writer.on(row.second).each_call("run");
  const ToggleInfo& leaving = is_needed || !first.can_disable ? second : first;
  if (leaving.can_disable) writer.off(leaving).run();
  writer.leave_on();
}

/// Round 0 has each toggle with what it needs. Round n has each toggle with its nth partner.
void add_to_rounds(std::vector<Rows>& rounds, const NetworkInfo& network, const Rules& rules,
                   Random& random) {
  std::vector<const ToggleInfo*> toggles;
  for (const ToggleInfo& toggle : network.toggles) {
    if (rules.can_enable(toggle, network) && !toggle.synchronises) toggles.push_back(&toggle);
  }
  for (const ToggleInfo* second : toggles) {
    const std::vector<const ToggleInfo*> needed = network.with_needs(*second);
    std::vector<const ToggleInfo*> firsts = toggles;
    std::erase_if(firsts, [&](const ToggleInfo* first) {
      return std::ranges::count(network.with_needs(*first), second) > 0 ||
             network.are_exclusive(*first, *second);
    });
    random.shuffle(firsts);
    firsts.insert(firsts.begin(), needed.front());
    // A toggle that has many choices and few partners comes up alone again.
    firsts.resize(std::max(firsts.size(), choices_of(*second)), needed.front());
    rounds.resize(std::max(rounds.size(), firsts.size()));
    for (std::size_t round = 0; round < firsts.size(); ++round)
      rounds[round].push_back({switch_and_call, &network, {firsts[round]}, {second}});
  }
}

}  // namespace

Rows quick_rows(std::span<const NetworkInfo* const> networks, const Rules& rules,
                std::uint64_t seed) {
  Random random{rc::Random({seed, 0, 3, 0})};
  std::vector<Rows> rounds;
  for (const NetworkInfo* network : networks) add_to_rounds(rounds, *network, rules, random);
  Rows rows;
  for (Rows& round : rounds) {
    random.shuffle(round);
    std::ranges::stable_sort(round, {}, [](const Row& row) { return row.network->modules.size(); });
    std::ranges::move(round, std::back_inserter(rows));
  }
  std::ranges::stable_partition(rows, &Row::is_cheap);
  std::map<std::string, std::size_t> next_choice;
  for (Row& row : rows) {
    row.first.choice = row.second.choice = next_choice[row.second.toggle->name]++;
    if (row.first.toggle != row.second.toggle)
      row.first.choice = next_choice[row.first.toggle->name]++;
  }
  return rows;
}

}  // namespace hookproof
