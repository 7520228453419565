// Programs for the device and stock profiles: hooks come and go between runs, and at the end they
// all go, in any order.

#include "model/program/names.h"
#include "model/program/tree.h"
#include "properties/engine/generate/parts.h"

namespace hookproof {
namespace {

std::vector<Module> draw_network(Random& random, const Rules& rules) {
  std::vector<ModuleKind> kinds;
  for (std::size_t kind = layer_kinds; kind < module_kind_names.size(); ++kind) {
    if (rules.knows(module_kind_names[kind])) kinds.push_back(static_cast<ModuleKind>(kind));
  }
  return {{plain_root_name(0), std::nullopt, random.pick(kinds)}};
}

std::vector<Module> draw_tree(Random& random, const Rules& rules) {
  std::vector<Module> modules{{plain_root_name(0), std::nullopt}};
  const auto any = [&](std::size_t count) { return static_cast<ModuleId>(random.below(count)); };
  const auto place_in = [&](ModuleId parent, std::optional<ModuleId> shares) {
    modules[parent].kind = ModuleKind::sequential;
    const std::size_t siblings = ModuleTree(modules).children(parent).size();
    modules.push_back({plain_child_name(siblings), parent, ModuleKind::linear, shares});
  };
  const std::size_t flat = random.pick({30, 70, 100});
  for (std::size_t left = random.scale(1, 10); left > 0; --left) {
    place_in(random.percent(flat) ? 0 : any(modules.size()), std::nullopt);
  }
  const std::size_t count = modules.size();
  for (std::size_t left = rules.knows("sharing") ? random.pick({0, 0, 0, 0, 1, 2}) : 0; left > 0;
       --left) {
    const ModuleId parent = modules[any(count)].parent.value_or(0);
    const ModuleId shared = any(count);
    if (!ModuleTree(modules).contains(shared, parent)) place_in(parent, shared);
  }
  for (std::size_t left = rules.knows("ties") ? random.pick({0, 0, 1, 2, 4}) : 0; left > 0;
       --left) {
    const ModuleId owner = any(count);
    const ModuleId holder = random.percent(40) ? modules[owner].parent.value_or(0) : any(count);
    if (holder == owner || modules[owner].kind != ModuleKind::linear) continue;
    modules.push_back({.name = "", .parent = holder, .shares = owner, .tie = true});
  }
  return modules;
}

class StockGenerator {
 public:
  StockGenerator(Random& random, Profile profile, const Rules& rules)
      : random_(random),
        statements_(random, rules),
        program_{profile == Profile::stock ? draw_network(random, rules) : draw_tree(random, rules),
                 {}} {
    for (const std::size_t index : syntaxes_in({&profile, 1}, rules)) {
      const Syntax& syntax = syntaxes()[index];
      if (syntax.family != Family::stock) continue;
      if (syntax.keyword.starts_with("enable")) kinds_.push_back(syntax.keyword.substr(7));
      if (syntax.names_module && random.percent(35)) turns_.push_back(syntax.keyword);
    }
    for (std::size_t i = 0; i < kinds_.size(); ++i) weights_.push_back(random.pick({0, 1, 3}));
    ++weights_[random.below(weights_.size())];
  }

  Program finish() && {
    if (random_.percent(25)) emit("place");
    const std::size_t runs = random_.pick({0, 20, 50, 90});
    if (random_.percent(runs / 2)) run();
    for (std::size_t left = random_.scale(1, 8); left > 0; --left) {
      const std::string kind(kinds_[random_.weighted(weights_)]);
      const bool is_on = std::erase(on_, kind) > 0;
      if (!is_on || random_.percent(25) || !emit("disable " + kind)) {
        emit("enable " + kind);
        on_.push_back(kind);
      }
      for (std::size_t chance = runs; random_.percent(chance); chance /= 2) run();
    }
    run();
    while (!on_.empty() && random_.percent(85)) {
      const std::string kind = random_.pick(on_);
      std::erase(on_, kind);
      if (emit("disable " + kind) && (on_.empty() || random_.percent(50))) run();
    }
    emit("inspect");
    return std::move(program_);
  }

 private:
  bool emit(std::string_view keyword, ModuleId module = 0) {
    if (!statements_.can(keyword)) return false;
    program_.operations.emplace_back(module, statements_.draw(keyword));
    return true;
  }

  void run() {
    while (!turns_.empty() && random_.percent(40)) {
      emit(random_.pick(turns_), random_.pick(ModuleTree(program_.modules).scope(0)));
    }
    emit("run");
  }

  Random& random_;
  StatementGenerator statements_;
  Program program_;
  std::vector<std::string_view> kinds_;
  std::vector<std::size_t> weights_;
  std::vector<std::string_view> turns_;
  std::vector<std::string> on_;
};

}  // namespace

Program generate_stock(Random& random, Profile profile, const Rules& rules) {
  return StockGenerator(random, profile, rules).finish();
}

}  // namespace hookproof
