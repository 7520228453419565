#include "properties/engine/generate/swarm.h"

#include "model/program/limits.h"
#include "model/program/names.h"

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

/// A module becomes a sequential on getting its first child.
ModuleId add_module(std::vector<Module>& modules, std::optional<ModuleId> parent) {
  const auto older = static_cast<std::size_t>(std::ranges::count(modules, parent, &Module::parent));
  modules.push_back({parent ? plain_child_name(older) : plain_root_name(older), parent});
  if (parent) modules[*parent].kind = ModuleKind::sequential;
  return static_cast<ModuleId>(modules.size() - 1);
}

void draw_tree(Swarm& swarm, Random& random, std::size_t size, bool large) {
  enum class Style : std::uint8_t { single, small, forest, deep, wide, bushy };
  constexpr std::size_t side_shoots = 3;
  std::vector<Module>& modules = swarm.modules;
  const auto add = [&](std::optional<ModuleId> parent) { return add_module(modules, parent); };
  const auto any_module = [&] { return static_cast<ModuleId>(random.below(modules.size())); };
  const auto scatter = [&](std::size_t count) {
    while (count-- > 0) add(any_module());
  };
  ModuleId last = add(std::nullopt);
  const std::size_t extent = 4 + size * (limits::module_depth - side_shoots - 5) / 100;
  switch (static_cast<Style>(large ? random.weighted({0, 0, 0, 5, 4, 1})
                                   : random.weighted({9, 10, 1}))) {
    case Style::single: break;
    case Style::small: scatter(random.between(1, 4)); break;
    case Style::forest:
      add(std::nullopt);
      scatter(random.below(4));
      break;
    case Style::deep:
      for (std::size_t left = random.extent(3, extent); left > 0; --left) last = add(last);
      scatter(random.below(side_shoots + 1));
      break;
    case Style::wide:
      for (std::size_t left = random.extent(4, extent + 16); left > 0; --left) last = add(0);
      break;
    case Style::bushy: scatter(random.scale(4, extent / 2)); break;
  }
  const bool mixes_kinds = random.percent(15);
  for (Module& module : modules) {
    if (mixes_kinds && module.kind != ModuleKind::sequential)
      module.kind = static_cast<ModuleKind>(random.below(module_kind_names.size()));
  }
  // The far end of a deep or wide tree is what a bounded walk misses.
  swarm.hot = last > 0 && random.percent(80) ? last : any_module();
}

}  // namespace

std::string Swarm::hook_name(std::size_t index) const {
  return confusable_names ? confusable_name(index) : plain_hook_name(index);
}

std::string Swarm::context_name(std::size_t index) const {
  return confusable_names ? confusable_name(index) : plain_context_name(index);
}

Swarm draw_swarm(Random& random, std::size_t size) {
  // Most programs are large in one way at most, because the costs multiply.
  enum class Theme : std::uint8_t { small, large_tree, burst, long_run, everything };
  const auto theme = static_cast<Theme>(random.weighted({560, 140, 285, 12, 3}));
  const auto is = [&](Theme wanted) { return theme == wanted || theme == Theme::everything; };

  Swarm swarm;
  draw_tree(swarm, random, size, is(Theme::large_tree));
  const std::size_t longest = theme == Theme::small ? 8 + size / 3 : 12;
  swarm.length = is(Theme::long_run) ? random.scale(32, 32 + 3 * size) : random.scale(4, longest);
  swarm.bursts = is(Theme::burst) ? random.pick({1, 1, 1, 2, 3}) : 0;
  swarm.populate = is(Theme::large_tree) && random.percent(70);
  swarm.longest_burst = 4 + size * random.pick({10, 20, 20, 36, 36, 70, 70, 130, 300}) / 100;
  swarm.focus = is(Theme::large_tree) ? random.pick({50, 80, 100}) : random.pick({0, 50, 80, 100});

  for (std::size_t& weight : swarm.weights) weight = random.pick({0, 1, 2, 4, 8});
  const auto weight_of = [&](const Action& action) -> auto& {
    return swarm.weights[action.index()];
  };
  weight_of(Add{}) += 2;
  weight_of(Call{}) += random.pick({0, 1, 2});
  weight_of(List{}) /= 2;

  swarm.pre = random.pick({0, 50, 50, 100});
  swarm.post = random.pick({0, 50, 50, 100});
  swarm.around = random.pick({0, 0, 20, 50, 50, 100});
  swarm.skip = random.pick({0, 0, 0, 0, 10, 30});
  swarm.twice = random.pick({0, 0, 0, 10, 40});
  swarm.state = random.pick({0, 0, 50, 100, 100});
  // State shows only under a context, and reset and context do nothing without state.
  if (swarm.state > 0) {
    weight_of(Context{}) += random.pick({0, 2, 2, 4});
    swarm.prompt = random.pick({0, 50, 90});
  } else {
    weight_of(Context{}) /= 4;
    weight_of(Reset{}) /= 4;
  }

  swarm.recurse = random.pick({0, 50, 50, 100});
  swarm.hook_names = random.pick({1, 2, 3, 5, 12, 100});
  swarm.context_names = random.pick({1, 2, 2, 3, 5});
  swarm.confusable_names = random.percent(20);
  return swarm;
}

}  // namespace hookproof
