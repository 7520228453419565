// Programs for the autograd profile: a graph grows from its latest tensor, while hooks come and go.
#include "properties/engine/generate_statements.h"
#include "properties/engine/names.h"

namespace hookproof {
namespace {

std::vector<Module> draw_modules(Dice& dice, std::size_t count, const Rules& rules) {
  std::vector<Module> modules(count);
  for (std::size_t i = 0; i < count; ++i) modules[i].name = plain_root_name(i);
  if (count == 2 && rules.knows("ties") && dice.percent(50)) {
    modules.push_back({.name = "", .parent = 1, .shares = 0, .tie = true});
  }
  return modules;
}

std::vector<std::size_t> draw_weights(Dice& dice, const std::vector<std::size_t>& choices) {
  std::vector<std::size_t> weights;
  for (const std::size_t index : choices) {
    const std::string_view keyword = forms()[index].keyword;
    weights.push_back(dice.pick({0, 1, 3}) + (keyword == "watch" || keyword == "sum" ? 2 : 0));
  }
  return weights;
}

void draw_ending(Program& program, Dice& dice, const std::string& latest, std::size_t hooks) {
  // The second shows what the hooks of the first did to each other, and the third what is left.
  const Operation backward{0, Statement("backward", {latest})};
  program.operations.insert(program.operations.end(), 2, backward);
  for (std::size_t i = 0; i < hooks; ++i) {
    if (dice.percent(70))
      program.operations.emplace_back(0, Statement("unwatch", {plain_hook_name(i)}));
  }
  program.operations.push_back(backward);
}

}  // namespace

Program generate_autograd(Dice& dice, const Rules& rules) {
  StatementDice statements(dice, rules);
  const std::size_t modules = dice.between(1, 2);
  Program program{draw_modules(dice, modules, rules), {}};
  constexpr Profile profile = Profile::autograd;
  const auto choices = forms_in({&profile, 1}, rules);
  const auto weights = draw_weights(dice, choices);

  const std::size_t tensors = dice.between(1, 5);
  const std::size_t hooks = dice.between(1, 4);
  const std::size_t removes = rules.knows("removes") ? dice.pick({0, 0, 50}) : 0;
  const auto any_tensor = [&] { return nth_name("xyzuvw", dice.below(tensors)); };
  const auto any_hook = [&] { return plain_hook_name(dice.below(hooks)); };
  std::string latest = "x";
  for (std::size_t left = dice.scale(3, 28); left > 0; --left) {
    Statement line = statements.draw(forms()[choices[dice.weighted(weights)]].keyword);
    for (const Slot& slot : line.form().slots) {
      if (slot.name == "tensor") line.set(slot.name, dice.percent(70) ? latest : any_tensor());
      if (slot.name == "other" || slot.name == "result") line.set(slot.name, any_tensor());
      if (slot.name == "hook" || (slot.name == "removes" && dice.percent(removes)))
        line.set(slot.name, any_hook());
    }
    if (line.has("result")) latest = line["result"];
    const auto module = static_cast<ModuleId>(line.form().names_module ? dice.below(modules) : 0);
    program.operations.emplace_back(module, std::move(line));
  }
  draw_ending(program, dice, latest, hooks);
  return program;
}

}  // namespace hookproof
