#include "properties/engine/swarm.h"

#include <string_view>

#include "model/limits.h"
#include "properties/engine/names.h"

namespace hookproof {
namespace {

/// Names that careless matching takes for one another: by prefix, suffix, case, a fixed-size
/// buffer, a path separator, a number's value, or bytes outside ASCII.
std::string confusable_name(std::size_t index) {
  static const std::string stem(70, 'n');
  static const std::array<std::string, 12> names{"n", "nn", "N", stem + "1", stem + "2", "n.n",
                                                 "0", "00", "é", "è",        "_n",       "n_"};
  return index < names.size() ? names[index] : "n" + std::to_string(index);
}

class TreeBuilder {
 public:
  /// A module becomes a sequential on getting its first child.
  ModuleId add(std::optional<ModuleId> parent) {
    const std::size_t siblings = parent ? children_[*parent]++ : roots_++;
    modules_.push_back({parent ? plain_child_name(siblings) : plain_root_name(siblings), parent});
    children_.push_back(0);
    if (parent) modules_[*parent].kind = ModuleKind::sequential;
    return static_cast<ModuleId>(modules_.size() - 1);
  }

  void scatter(Dice& dice, std::size_t count) {
    while (count-- > 0) add(static_cast<ModuleId>(dice.below(modules_.size())));
  }

  std::vector<Module> finish(Dice& dice) && {
    const bool mixed = dice.percent(30);
    for (std::size_t id = 0; mixed && id < modules_.size(); ++id) {
      if (children_[id] > 0) continue;
      modules_[id].kind = static_cast<ModuleKind>(dice.below(module_kind_names.size()));
    }
    return std::move(modules_);
  }

 private:
  std::vector<Module> modules_;
  std::vector<std::size_t> children_;
  std::size_t roots_ = 0;
};

void draw_tree(Swarm& swarm, Dice& dice, std::size_t size) {
  enum class Style : std::uint8_t { single, small, deep, wide, bushy, forest };
  constexpr std::size_t side_shoots = 3;
  TreeBuilder tree;
  ModuleId last = tree.add(std::nullopt);
  const std::size_t extent = 4 + size * (limits::module_depth - side_shoots - 5) / 100;
  switch (static_cast<Style>(dice.weighted({30, 42, 12, 6, 5, 5}))) {
    case Style::single: break;
    case Style::small: tree.scatter(dice, dice.between(1, 4)); break;
    case Style::deep:
      for (std::size_t left = dice.scale(3, extent); left > 0; --left) last = tree.add(last);
      tree.scatter(dice, dice.below(side_shoots + 1));
      break;
    case Style::wide:
      for (std::size_t left = dice.scale(4, extent + 16); left > 0; --left) last = tree.add(0);
      break;
    case Style::bushy: tree.scatter(dice, dice.scale(4, extent / 2)); break;
    case Style::forest:
      tree.add(std::nullopt);
      tree.scatter(dice, dice.below(5));
      break;
  }
  swarm.modules = std::move(tree).finish(dice);
  // The far end of a deep or wide tree is what a bounded walk misses.
  swarm.hot =
      last > 0 && dice.percent(70) ? last : static_cast<ModuleId>(dice.below(swarm.modules.size()));
}

}  // namespace

std::string Swarm::hook_name(std::size_t index) const {
  return confusable_names ? confusable_name(index) : plain_hook_name(index);
}

std::string Swarm::context_name(std::size_t index) const {
  return confusable_names ? confusable_name(index) : plain_context_name(index);
}

Swarm draw_swarm(Dice& dice, std::size_t size) {
  Swarm swarm;
  draw_tree(swarm, dice, size);
  swarm.length = dice.scale(4, 8 + (dice.percent(8) ? 4 * size : size / 2));
  for (std::size_t& weight : swarm.weights) weight = dice.pick({0, 1, 2, 4, 8});
  swarm.weights[Action(Add{}).index()] += 2;
  swarm.weights[Action(Call{}).index()] += dice.pick({0, 1, 2});

  swarm.pre = dice.pick({0, 50, 50, 100});
  swarm.post = dice.pick({0, 50, 50, 100});
  swarm.around = dice.pick({0, 0, 20, 50, 50, 100});
  swarm.skip = dice.pick({0, 0, 0, 10, 30});
  swarm.twice = dice.pick({0, 0, 10, 40});
  swarm.state = dice.pick({0, 0, 30, 70, 100});
  // State shows only under a context.
  if (swarm.state > 0) swarm.weights[Action(Context{}).index()] += dice.pick({0, 2, 2, 4});

  swarm.recurse = dice.pick({0, 50, 50, 100});
  swarm.focus = dice.pick({0, 50, 80, 100});
  swarm.burst = dice.pick({0, 0, 0, 5, 10, 20});
  swarm.longest_burst = 4 + size * dice.pick({10, 40, 80, 320}) / 100;
  swarm.hook_names = dice.pick({1, 2, 3, 5, 12, 100});
  swarm.context_names = dice.pick({1, 2, 2, 3, 5, 12});
  swarm.confusable_names = dice.percent(20);
  return swarm;
}

}  // namespace hookproof
