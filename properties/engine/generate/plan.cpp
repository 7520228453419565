#include "properties/engine/generate/plan.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "properties/engine/generate/generate.h"
#include "properties/engine/generate/quick.h"
#include "properties/engine/generate/random.h"
#include "properties/engine/generate/rows.h"
#include "properties/engine/generate/stacks.h"
#include "properties/engine/generate/writer.h"

namespace hookproof {
namespace {

using rows::Row;
using Rows = std::vector<Row>;

bool is_for_training(const NetworkInfo& network, const Stack& toggles) {
  return network.is_trained || std::ranges::any_of(toggles, &ToggleInfo::is_for_training);
}

/// The rows of each kind. A subject's networks share toggles by name, and a row whose toggles and
/// options an earlier network has had is among the `repeats`.
struct Sources {
  Rows stacks;
  /// The stacks in the reverse of the declared order.
  Rows reversed_stacks;
  /// The programs that train a stack, a pair or a toggle, if those are meant for training.
  Rows trained_stacks;
  Rows trained_pairs;
  Rows trained_singles;
  Rows singles;
  Rows options;
  Rows repeated_singles;
  Rows repeated_options;
  Rows pairs;
  Rows disturbances;
  /// Pairs and disturbances with further choices of options.
  Rows variations;
  Rows repeats;
};

class SourceMaker {
 public:
  SourceMaker(const Rules& rules, std::uint64_t seed, bool has_table)
      : rules_(rules), random_(rc::Random({seed, 0, 1, 0})), has_table_(has_table) {}

  void add(const NetworkInfo& network) {
    std::vector<const ToggleInfo*> toggles;
    for (const ToggleInfo& toggle : network.toggles) {
      if (rules_.can_enable(toggle, network)) toggles.push_back(&toggle);
    }
    for (Stack& stack :
         has_table_ ? all_stacks(network, toggles) : covering_stacks(network, toggles)) {
      Row row{.write = has_table_ ? rows::stacked_and_taken_apart : rows::stacked,
              .network = &network,
              .is_minimum = true,
              .stack = stack};
      made_.stacks.push_back(row);
      if (rows::can_train(network, stack)) {
        const bool is_meant = is_for_training(network, stack);
        (is_meant ? made_.trained_stacks : made_.variations)
            .push_back({.write = rows::trained_stack,
                        .network = &network,
                        .is_minimum = is_meant,
                        .stack = stack});
      }
      std::ranges::reverse(row.stack);
      row.is_minimum = has_table_;
      made_.reversed_stacks.push_back(row);
    }
    for (const ToggleInfo* toggle : toggles) add_alone(network, *toggle);
    if (has_table_ && network.is_large()) disturb_in_groups(network, toggles);
    for (const ToggleInfo* first : toggles) {
      for (const ToggleInfo* second : toggles) {
        if (first != second && !network.are_exclusive(*first, *second))
          add_pair(network, *first, *second);
      }
    }
  }

  /// A search seldom gets through the rows of several networks, so there the seed orders them.
  Sources finish() && {
    for (Rows* rows : {&made_.pairs, &made_.disturbances, &made_.variations, &made_.repeats}) {
      if (!has_table_) random_.shuffle(*rows);
    }
    return std::move(made_);
  }

 private:
  void keep(const Row& row, Rows& if_new, Rows& otherwise) {
    const auto words = [](const NetworkPlan::Chosen& chosen) {
      return chosen.toggle->name + " " + chosen.options();
    };
    const bool is_new = seen_.emplace(row.write, words(row.first), words(row.second)).second;
    (is_new ? if_new : otherwise).push_back(row);
  }

  /// A table's cell stands for the default options. Without one, any choice may come first.
  std::size_t first_choice(const ToggleInfo& toggle) {
    return has_table_ ? 0 : random_.below(choices_of(toggle));
  }

  /// Whether no earlier network has had these toggles in that kind of row.
  bool is_first_visit(rows::Write write, const ToggleInfo& first, const ToggleInfo& second) {
    return seen_.emplace(write, first.name, second.name).second;
  }

  void add_alone(const NetworkInfo& network, const ToggleInfo& toggle) {
    keep({rows::alone, &network, {&toggle}, {&toggle}, true, true}, made_.singles,
         made_.repeated_singles);
    for (std::size_t choice = 1; choice < choices_of(toggle); ++choice) {
      const NetworkPlan::Chosen chosen{&toggle, choice};
      keep({rows::with_other_options, &network, chosen, chosen}, made_.options,
           made_.repeated_options);
    }
    for (const rows::Write write : rows::disturbances(network, toggle)) {
      const bool is_first = is_first_visit(write, toggle, toggle);
      const std::size_t start = first_choice(toggle);
      for (std::size_t turn = 0; turn < choices_of(toggle); ++turn) {
        const NetworkPlan::Chosen chosen{&toggle, start + turn};
        const bool is_meant = rows::trains(write) && is_for_training(network, {&toggle});
        Rows& otherwise =
            rows::trains(write) && !has_table_ ? made_.variations : made_.disturbances;
        Rows& if_first = is_meant ? made_.trained_singles : otherwise;
        Rows& source = turn == 0 && is_first ? if_first : made_.repeats;
        source.push_back({write, &network, chosen, chosen, false, has_table_ && turn == 0});
      }
    }
  }

  void disturb_in_groups(const NetworkInfo& network, const Stack& toggles) {
    for (const bool trains : {false, true}) {
      for (const Stack& group : groups_of_alike(network, toggles, trains))
        disturb_together(group, trains);
    }
  }

  /// One program disturbs a whole group. A search runs each toggle's own one if that does
  /// not pass whole, and otherwise leaves those for later.
  void disturb_together(const Stack& group, bool trains) {
    for (Rows* source : {&made_.disturbances, &made_.trained_singles}) {
      Rows kept;
      for (Row& row : *source) {
        const bool is_member = group.size() > 1 && rows::trains(row.write) == trains &&
                               std::ranges::count(group, row.first.toggle) > 0;
        if (!is_member || row.first.toggle == group.front()) kept.push_back(row);
        if (!is_member) continue;
        if (row.first.toggle == group.front()) kept.back().stack = group;
        row.is_minimum = false;
        made_.variations.push_back(row);
      }
      *source = std::move(kept);
    }
  }

  void add_pair(const NetworkInfo& network, const ToggleInfo& first, const ToggleInfo& second) {
    constexpr std::array<rows::Write, 2> orders{rows::nested_pair, rows::crossed_pair};
    const bool is_first = is_first_visit(nullptr, first, second);
    const std::array starts{first_choice(first), first_choice(second)};
    // Each choice meets both orders of removal. A table has both with the defaults first, and
    // otherwise the first two rows differ in their choices too.
    const std::size_t turns = orders.size() * std::max(choices_of(first), choices_of(second));
    for (std::size_t turn = 0; turn < turns; ++turn) {
      const std::size_t step = (turn + (has_table_ ? 0 : 1)) / orders.size();
      const bool is_required = turn < orders.size();
      Rows& source = !is_first ? made_.repeats : is_required ? made_.pairs : made_.variations;
      source.push_back({orders.at(turn % orders.size()),
                        &network,
                        {&first, starts[0] + step},
                        {&second, starts[1] + step},
                        is_required});
    }
    // A toggle acts on what it needs, so there each choice of one meets each choice of the other.
    for (std::size_t i = 1; second.needs.contains(first.name) && i < choices_of(first); ++i) {
      for (std::size_t j = 1; j < choices_of(second); ++j)
        keep({rows::nested_pair, &network, {&first, i}, {&second, j}}, made_.options,
             made_.repeated_options);
    }
    if (!rows::can_train(network, {&first, &second})) return;
    const bool is_meant = is_for_training(network, {&first, &second});
    Rows& source = is_meant ? made_.trained_pairs : is_first ? made_.variations : made_.repeats;
    source.push_back({rows::trained_pair, &network, {&first}, {&second}, is_meant});
  }

  const Rules& rules_;
  Random random_;
  bool has_table_;
  Sources made_;
  std::set<std::tuple<rows::Write, std::string, std::string>> seen_;
};

/// One source's part in a stage of the plan. A null source stands for random programs.
struct Share {
  const Rows* source;
  std::size_t weight = 1;
};

/// Takes `weight` rows from each source in turn, until all are used up.
void add_stage(Rows& rows, std::initializer_list<Share> shares) {
  const auto has_more = [](const Share& share, std::size_t round) {
    return share.source && round * share.weight < share.source->size();
  };
  for (std::size_t round = 0;
       std::ranges::any_of(shares, [&](const Share& each) { return has_more(each, round); });
       ++round) {
    for (const auto& [source, weight] : shares) {
      for (std::size_t i = round * weight; i < (round + 1) * weight; ++i) {
        if (!source || i < source->size()) rows.push_back(source ? (*source)[i] : Row{});
      }
    }
  }
}

/// Moves out the rows on the smallest networks, many of which cost no more than one of the others.
Rows take_cheapest(Rows& rows) {
  const auto size_of = [](const Row& row) { return row.network->modules.size(); };
  const std::size_t least = rows.empty() ? 0 : size_of(std::ranges::min(rows, {}, size_of));
  const auto cheapest = std::ranges::stable_partition(
      rows, [&](const Row& row) { return size_of(row) > 2 * least || !row.is_cheap(); });
  Rows taken(cheapest.begin(), cheapest.end());
  rows.erase(cheapest.begin(), cheapest.end());
  return taken;
}

/// Each toggle under each choice of each switch.
Rows switched_rows(const NetworkInfo& network, std::uint64_t seed) {
  Rows made;
  for (const std::string& word : switch_words(network, seed))
    std::ranges::move(brief_rows(network, word), std::back_inserter(made));
  for (Row& row : made) {
    row.is_required = false;
    row.is_minimum &= !network.has_derived_switches;
  }
  return made;
}

}  // namespace

/// A long list of choices has its most demanding ones last, and a few of those stand for the rest.
std::vector<Row> brief_rows(const NetworkInfo& network, const std::string& switches) {
  constexpr std::size_t most_choices_in_full = 4;
  constexpr std::size_t last_choices = 2;
  Rows made;
  for (const ToggleInfo& toggle : network.toggles) {
    made.push_back({rows::briefly, &network, {&toggle}, {&toggle}, true, true});
    const std::size_t count = choices_of(toggle);
    for (std::size_t choice = count > most_choices_in_full ? count - last_choices : 1;
         choice < count; ++choice)
      made.push_back({rows::briefly_with_options, &network, {&toggle, choice}, {&toggle, choice}});
  }
  for (Row& row : made) row.switches = switches;
  return made;
}

std::vector<std::string> switch_words(const NetworkInfo& network, std::uint64_t seed) {
  std::vector<std::string> words;
  for (const auto& [name, choices] : network.switches) {
    for (const std::string& choice : std::span(choices).subspan(1))
      words.push_back(with_option("", name, choice));
  }
  Random{rc::Random({seed, 0, 2, 0})}.shuffle(words);
  return words;
}

std::vector<Row> NetworkPlan::Row::apart() const {
  Rows made;
  if (!first.toggle) return made;
  for (const ToggleInfo* toggle : stack) made.push_back({write, network, {toggle}, {toggle}});
  return made;
}

Program NetworkPlan::Row::program() const {
  Writer writer(*network);
  if (!switches.empty()) writer.line("configure").set("options", switches);
  write(writer, *this);
  return writer.finish();
}

std::size_t choices_of(const ToggleInfo& toggle) {
  std::size_t most = 1;
  for (const ToggleOption& option : toggle.options) most = std::max(most, option.choices.size());
  return most;
}

std::string NetworkPlan::Chosen::options() const {
  std::string words;
  for (const auto& [name, choices] : toggle->options) {
    if (const std::size_t index = choice % choices.size(); index > 0)
      words = with_option(words, name, choices[index]);
  }
  return words;
}

NetworkPlan::NetworkPlan(Profile profile, const Rules& rules, std::uint64_t seed, Extent extent)
    : profile_(profile),
      rules_(rules),
      seed_(seed),
      has_end_(extent == Extent::brief || extent == Extent::quick) {
  if (extent == Extent::quick) {
    rows_ = quick_rows(networks_in(profile, rules), rules, seed);
    return;
  }
  if (extent == Extent::brief) {
    rows_ = brief_rows(*rules.network());
    table_rows_ = rows_.size();
    return;
  }
  const bool has_table = rules.network() != nullptr;
  SourceMaker maker(rules, seed, has_table);
  for (const NetworkInfo* network : networks_in(profile, rules)) maker.add(*network);
  Sources all = std::move(maker).finish();
  if (has_table) {
    add_stage(rows_, {{&all.stacks}, {&all.trained_stacks}, {&all.reversed_stacks}});
    add_stage(rows_, {{&all.singles}});
    const auto first_pair = std::ssize(rows_);
    for (const Rows* source :
         {&all.trained_singles, &all.pairs, &all.trained_pairs, &all.options, &all.disturbances})
      add_stage(rows_, {{source}});
    std::stable_partition(rows_.begin() + first_pair, rows_.end(), std::mem_fn(&Row::is_cheap));
    if (extent == Extent::with_derived_switches || !rules.network()->has_derived_switches) {
      const Rows switched = switched_rows(*rules.network(), seed);
      const Rows others(rows_.begin() + first_pair, rows_.end());
      rows_.resize(static_cast<std::size_t>(first_pair));
      add_stage(rows_, {{&others}, {&switched, 2}});
    }
    table_rows_ = rows_.size();
  } else {
    for (const Rows* source : {&all.stacks, &all.trained_stacks, &all.singles, &all.options})
      add_stage(rows_, {{source}});
    const Rows cheapest = take_cheapest(all.disturbances);
    add_stage(rows_, {{&cheapest, 2}, {&all.repeated_singles}});
    add_stage(rows_, {{&all.trained_pairs, 3}, {&all.trained_singles}});
    add_stage(rows_, {{&all.pairs, 6},
                      {&all.repeated_options, 2},
                      {&all.disturbances, 4},
                      {&all.variations, 2},
                      {&all.reversed_stacks},
                      {nullptr}});
  }
  add_stage(rows_, {{has_table ? &all.variations : nullptr}, {&all.repeats, 2}, {nullptr}});
}

std::span<const Row> NetworkPlan::up_to_minimum() const {
  const auto last = std::find_if(rows_.rbegin(), rows_.rend(), std::mem_fn(&Row::is_minimum));
  return {rows_.begin(), last.base()};
}

Program NetworkPlan::program(std::size_t index) const {
  if (index >= rows_.size() || !rows_[index].write) return generate(seed_, index, profile_, rules_);
  return rows_[index].program();
}

}  // namespace hookproof
