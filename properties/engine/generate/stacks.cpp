#include "properties/engine/generate/stacks.h"

#include <algorithm>
#include <tuple>

namespace hookproof {
namespace {

/// Each group of toggles that exclude each other multiplies the number of stacks.
constexpr std::size_t most_stacks = 64;
/// A program of 200 lines then has room to call the model, and to disable the toggles again.
constexpr std::size_t most_toggles_in_a_stack = 90;

bool fits(const NetworkInfo& network, const Stack& stack, const ToggleInfo* toggle) {
  return std::ranges::none_of(stack, [&](const ToggleInfo* other) {
    return other == toggle || network.are_exclusive(*toggle, *other);
  });
}

Stack filled_up(const NetworkInfo& network, Stack stack, const Stack& toggles) {
  for (const ToggleInfo* toggle : toggles) {
    if (stack.size() < most_toggles_in_a_stack && fits(network, stack, toggle))
      stack.push_back(toggle);
  }
  std::ranges::sort(stack);
  return stack;
}

void add_if_new(std::vector<Stack>& stacks, Stack stack) {
  if (stack.size() > 1 && std::ranges::count(stacks, stack) == 0)
    stacks.push_back(std::move(stack));
}

/// Every stack can be reached from any other, by putting in one toggle at a time and taking out
/// those that it excludes.
std::vector<Stack> stacks_among(const NetworkInfo& network, const Stack& toggles) {
  std::vector<Stack> stacks = covering_stacks(network, toggles);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    for (const ToggleInfo* toggle : toggles) {
      if (stacks.size() >= most_stacks) return stacks;
      Stack next = stacks[i];
      const auto is_in_the_way = [&](auto* other) {
        return network.are_exclusive(*toggle, *other);
      };
      if (std::erase_if(next, is_in_the_way) == 0) continue;
      next.push_back(toggle);
      add_if_new(stacks, filled_up(network, next, toggles));
    }
  }
  return stacks;
}

}  // namespace

std::vector<Stack> covering_stacks(const NetworkInfo& network, const Stack& toggles) {
  std::vector<Stack> stacks;
  for (Stack left = toggles; !left.empty();) {
    const Stack stack = filled_up(network, filled_up(network, {}, left), toggles);
    std::erase_if(left, [&](auto* toggle) { return std::ranges::binary_search(stack, toggle); });
    add_if_new(stacks, stack);
  }
  return stacks;
}

std::vector<Stack> all_stacks(const NetworkInfo& network, const Stack& toggles) {
  std::vector<Stack> stacks = stacks_among(network, toggles);
  Stack training = toggles;
  std::erase_if(training, [&](const ToggleInfo* toggle) {
    return !std::ranges::all_of(network.with_needs(*toggle), &ToggleInfo::trains);
  });
  for (Stack& stack : stacks_among(network, training)) add_if_new(stacks, std::move(stack));
  return stacks;
}

std::vector<Stack> groups_of_alike(const NetworkInfo& network, const Stack& toggles,
                                   bool only_trains) {
  const auto ways_of = [](const ToggleInfo& its) {
    return std::tie(its.needs, its.can_disable, its.trains, its.saves, its.wraps, its.moves,
                    its.compiles, its.synchronises, its.is_process_wide, its.has_state,
                    its.adds_weights, its.needs_new_optimizer, its.tolerance.rtol,
                    its.tolerance.atol);
  };
  std::vector<Stack> groups;
  for (const ToggleInfo* toggle : toggles) {
    const auto group = std::ranges::find_if(groups, [&](const Stack& its) {
      const ToggleInfo& other = *its.front();
      const bool has_other_lines =
          other.loads != toggle->loads || other.registry != toggle->registry;
      return ways_of(other) == ways_of(*toggle) && (only_trains || !has_other_lines) &&
             fits(network, its, toggle);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(toggle);
  }
  return groups;
}

}  // namespace hookproof
