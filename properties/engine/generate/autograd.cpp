// Programs for the autograd profile: a graph grows from its latest tensor, while hooks come and go.
#include "model/program/names.h"
#include "properties/engine/generate/parts.h"

namespace hookproof {
namespace {

std::vector<Module> draw_modules(Random& random, std::size_t count, const Rules& rules) {
  std::vector<Module> modules(count);
  for (std::size_t i = 0; i < count; ++i) modules[i].name = plain_root_name(i);
  if (count == 2 && rules.knows("ties") && random.percent(50)) {
    modules.push_back({.name = "", .parent = 1, .shares = 0, .tie = true});
  }
  return modules;
}

std::vector<std::size_t> draw_weights(Random& random, const std::vector<std::size_t>& choices) {
  std::vector<std::size_t> weights;
  for (const std::size_t index : choices) {
    const std::string_view keyword = syntaxes()[index].keyword;
    weights.push_back(random.pick({0, 1, 3}) + (keyword == "watch" || keyword == "sum" ? 2 : 0));
  }
  return weights;
}

void draw_ending(Program& program, Random& random, const std::string& latest, std::size_t hooks) {
  // The second backward shows what the hooks did to each other in the first. The third shows which
  // hooks are left after the removals.
  const Operation backward{0, Statement("backward", {latest})};
  program.operations.insert(program.operations.end(), 2, backward);
  for (std::size_t i = 0; i < hooks; ++i) {
    if (random.percent(70))
      program.operations.emplace_back(0, Statement("unwatch", {plain_hook_name(i)}));
  }
  program.operations.push_back(backward);
}

}  // namespace

Program generate_autograd(Random& random, const Rules& rules) {
  StatementGenerator statements(random, rules);
  const std::size_t modules = random.between(1, 2);
  Program program{draw_modules(random, modules, rules), {}};
  constexpr Profile profile = Profile::autograd;
  const auto choices = syntaxes_in({&profile, 1}, rules);
  const auto weights = draw_weights(random, choices);

  const std::size_t tensors = random.between(1, 5);
  const std::size_t hooks = random.between(1, 4);
  const std::size_t removes = rules.knows("removes") ? random.pick({0, 0, 50}) : 0;
  const auto any_tensor = [&] { return nth_name("xyzuvw", random.below(tensors)); };
  const auto any_hook = [&] { return plain_hook_name(random.below(hooks)); };
  std::string latest = "x";
  for (std::size_t left = random.scale(3, 28); left > 0; --left) {
    Statement line = statements.draw(syntaxes()[choices[random.weighted(weights)]].keyword);
    for (const Slot& slot : line.syntax().slots) {
      if (slot.name == "tensor") line.set(slot.name, random.percent(70) ? latest : any_tensor());
      if (slot.name == "other" || slot.name == "result") line.set(slot.name, any_tensor());
      if (slot.name == "hook" || (slot.name == "removes" && random.percent(removes)))
        line.set(slot.name, any_hook());
    }
    if (line.has("result")) latest = line["result"];
    const auto module =
        static_cast<ModuleId>(line.syntax().names_module ? random.below(modules) : 0);
    program.operations.emplace_back(module, std::move(line));
  }
  draw_ending(program, random, latest, hooks);
  return program;
}

}  // namespace hookproof
