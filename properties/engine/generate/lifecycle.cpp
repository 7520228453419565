#include "properties/engine/generate/parts.h"

#include <algorithm>
#include <utility>

#include "model/program/limits.h"
#include "model/program/names.h"
#include "model/program/trace.h"
#include "model/program/tree.h"

namespace hookproof {
namespace {

/// A global hook runs on every module, so a few are enough.
constexpr std::size_t max_global_hooks = 6;
/// How far before and after an add its reactions look for hooks to aim at.
constexpr std::size_t neighbourhood = 6;

/// Picks one of the choices for a feature that either registry has, and otherwise zero.
struct Chances {
  Random& random;
  const Rules& rules;

  std::size_t operator()(Feature feature, std::initializer_list<std::size_t> choices) const {
    return rules.has(feature) || rules.of(true).features.has(feature) ? random.pick(choices) : 0;
  }
};

class Lifecycle {
 public:
  Lifecycle(Program& program, Random& random, const Rules& rules)
      : program_(program),
        plain_(program.operations),
        modules_(program.modules.size()),
        random_(random) {
    const Chances chance{random, rules};
    throws_ = chance(Feature::exceptions, {0, 0, 15, 40});
    fails_ = chance(Feature::exceptions, {0, 0, 15, 50});
    reacts_ = chance(Feature::reactions, {0, 20, 50, 90});
    threads_ = chance(Feature::thread, {0, 0, 0, 50});
    always_ = chance(Feature::always, {0, 40, 100});
    kwargs_ = chance(Feature::kwargs, {0, 50, 100});
    grad_ = chance(Feature::grad, {0, 0, 100});
    context_scopes_ = chance(Feature::context_scope, {0, 0, 40});
    hook_scopes_ = chance(Feature::hook_scope, {0, 0, 30});
    copies_ = chance(Feature::clone, {0, 0, 100});
    drops_ = chance(Feature::drop, {0, 0, 100});
    reloads_ = chance(Feature::reload, {0, 0, 0, 0, 0, 0, 0, 100});
    ties_ = rules.has(Feature::ties) ? random.pick({0, 0, 0, 50}) : 0;
    shares_ = rules.has(Feature::sharing) ? random.pick({0, 0, 0, 1, 3}) : 0;
    for (std::size_t& weight : point_weights_) weight = random.pick({1, 1, 4, 12});
    for (std::size_t& weight : reaction_weights_) weight = random.pick({0, 1, 1, 4});
    for (const Action& action : {Action(Add{}), Action(Remove{}), Action(Call{})}) {
      reaction_weights_[action.index()] += random.pick({1, 3, 8});
    }
  }

  void vary() {
    program_.operations.clear();
    for (at_ = 0; at_ < plain_.size(); ++at_) {
      Operation operation = plain_[at_];
      enrich(operation, 0);
      if (operation.as<Call>() && random_.percent(fails_)) {
        const auto below = ModuleTree(program_.modules).scope(operation.module);
        program_.operations.emplace_back(random_.pick(below), Fail{});
      }
      program_.operations.push_back(std::move(operation));
    }
    scatter_whole_operations();
    for (; shares_ > 0; --shares_) share();
    if (random_.percent(ties_)) tie();
  }

 private:
  ModuleId any_module() { return static_cast<ModuleId>(random_.below(modules_)); }

  /// Returns a nearby add, whose hook is likely to be alive at the same time, or null.
  const Operation* nearby_add() {
    for (int tries = 8; tries > 0; --tries) {
      const std::size_t index = at_ + random_.below(2 * neighbourhood + 1) - neighbourhood;
      if (index < plain_.size() && plain_[index].as<Add>()) return &plain_[index];
    }
    return nullptr;
  }

  Operation draw_add(ModuleId module, const std::string* own_name) {
    const Operation* model = nearby_add();
    Add add = model ? *model->as<Add>() : Add{"", {.pre = true, .post = true}};
    if (add.spec.around == Around::twice) add.spec.around = Around::once;
    if (own_name && random_.percent(15)) add.name = *own_name;
    if (add.name.empty() || random_.percent(65)) add.name = nth_name("uvw", fresh_names_++);
    return {module, std::move(add)};
  }

  Operation draw_reaction(const Operation& owner) {
    ModuleId module = random_.percent(75) ? owner.module : any_module();
    const auto parent = program_.modules[module].parent;
    const ModuleId above = parent && random_.percent(30) ? *parent : module;
    const std::string_view keyword = operation_keywords[random_.weighted(reaction_weights_)];
    if (keyword == "add") return draw_add(module, owner.hook_name());
    if (keyword == "call") return {above, Call{}};
    if (keyword == "list") return {module, List{owner.second()}};
    if (keyword == "reset") return {above, Reset{random_.percent(50)}};
    if (keyword == "context") return {above, Context{plain_context_name(random_.below(2))}};
    const Operation* victim = random_.percent(70) ? nearby_add() : nullptr;
    if (!victim) victim = &owner;
    const bool recurse = random_.percent(20);
    module =
        recurse ? program_.modules[victim->module].parent.value_or(victim->module) : victim->module;
    return {module, Remove{*victim->hook_name(), recurse, victim->second()}};
  }

  Point draw_point(HookSpec& spec, bool may_unwind) {
    for (;;) {
      const auto point = static_cast<Point>(random_.weighted(point_weights_));
      if (point == Point::unwind && !may_unwind) continue;
      if (spec.has(point) || (point != Point::around && random_.percent(30))) {
        spec.include(point);
        return point;
      }
    }
  }

  void nest(Operation& operation, Point point, Operation inner, std::size_t level) {
    if (level == limits::nesting_levels || operation.nested.size() == limits::nested_operations) {
      return;
    }
    if (random_.percent(35)) enrich(inner, level + 1);
    operation.nested.push_back({point, std::move(inner)});
  }

  void enrich(Operation& operation, std::size_t level) {
    if (Add* add = operation.as<Add>()) {
      add->spec.always = random_.percent(always_);
      add->spec.kwargs = random_.percent(kwargs_);
      add->spec.nograd = random_.percent(grad_ / 3);
      if (random_.percent(throws_)) add->spec.set_throw(draw_point(add->spec, false));
      for (std::size_t chance = reacts_; random_.percent(chance); chance /= 4) {
        const Point point = draw_point(add->spec, throws_ + fails_ > 0);
        const Operation reaction = draw_reaction(operation);
        if (threads_ > 0) add->spec.thread = random_.percent(threads_);
        nest(operation, point, reaction, level);
        if (!reaction.as<Remove>() || !random_.percent(25)) continue;
        // A hook that swaps one for another of the same name.
        Operation successor = draw_add(reaction.module, nullptr);
        *successor.hook_name() = *reaction.hook_name();
        successor.set_second(reaction.second());
        nest(operation, point, std::move(successor), level);
      }
    } else if (Call* call = operation.as<Call>()) {
      call->kwargs = random_.percent(kwargs_);
      for (std::size_t share = 1; random_.percent((context_scopes_ + hook_scopes_) / share);
           ++share) {
        const ModuleId module = random_.percent(70) ? operation.module : any_module();
        nest(operation, Point::scope,
             random_.weighted({context_scopes_, hook_scopes_}) == 0
                 ? Operation(module, Context{plain_context_name(random_.below(2))})
                 : draw_add(module, nullptr),
             level);
      }
    }
  }

  /// Inserts the operation somewhere from index `first` on, and returns the index after it.
  std::size_t insert(std::size_t first, Operation operation) {
    auto& operations = program_.operations;
    const std::size_t index =
        random_.between(std::min(first, operations.size()), operations.size());
    operations.insert(operations.begin() + static_cast<std::ptrdiff_t>(index),
                      std::move(operation));
    return index + 1;
  }

  void scatter_whole_operations() {
    auto& operations = program_.operations;
    if (random_.percent(grad_)) {
      operations.insert(operations.begin(), {0, Grad{true}});
      if (random_.percent(30)) insert(insert(1, {0, Grad{false}}), {0, Grad{true}});
    }
    if (random_.percent(reloads_)) insert(0, {any_module(), Reload{}});
    for (std::size_t chance = copies_; random_.percent(chance); chance /= 5) {
      std::size_t after = insert(0, {0, Clone{random_.percent(25)}});
      if (random_.percent(60)) after = insert(after, {0, Swap{}});
      if (random_.percent(40))
        after = insert(after, {0, random_.percent(50) ? Action(Swap{}) : Drop{}});
      // Call both sides, whichever of them are left.
      for (const Action& action : {Action(Call{}), Action(Swap{}), Action(Call{})}) {
        operations.emplace_back(0, action);
      }
    }
    if (!random_.percent(drops_)) return;
    if (random_.percent(50)) operations.emplace_back(0, Collect{});
    insert(insert(random_.percent(50) ? 0 : operations.size(), {0, Drop{}}), {0, Collect{}});
  }

  void share() {
    auto& modules = program_.modules;
    const ModuleId parent = modules[any_module()].parent.value_or(0);
    const ModuleId module = any_module();
    if (modules[parent].kind != ModuleKind::sequential) return;
    const std::size_t siblings = ModuleTree(modules).children(parent).size();
    modules.push_back({plain_child_name(siblings), parent, ModuleKind::linear, module});
    if (ModuleTree(modules).deeper_than(limits::module_depth)) modules.pop_back();
  }

  void tie() {
    const ModuleId holder = any_module();
    const ModuleId owner = any_module();
    if (holder == owner || program_.modules[owner].kind == ModuleKind::sequential) return;
    program_.modules.push_back({.name = "", .parent = holder, .shares = owner, .tie = true});
  }

  Program& program_;
  const std::vector<Operation> plain_;
  const std::size_t modules_;
  Random& random_;
  std::size_t at_ = 0;
  std::size_t fresh_names_ = 0;

  // Chances, in percent.
  std::size_t throws_, fails_, reacts_, always_, kwargs_, grad_, context_scopes_, hook_scopes_,
      copies_, drops_, reloads_, ties_, threads_;
  std::size_t shares_;
  std::array<std::size_t, point_names.size() - 1> point_weights_{};
  std::array<std::size_t, core_actions> reaction_weights_{};
};

}  // namespace

void add_registration_flags(Program& program, Random& random, const Rules& rules) {
  const Chances chance{random, rules};
  const std::size_t prepend = chance(Feature::prepend, {0, 30, 70});
  const std::size_t replace = chance(Feature::replace, {0, 0, 15, 50});
  const std::size_t global = chance(Feature::global, {0, 0, 20, 60});
  const std::size_t second = rules.second ? random.pick({20, 50, 50, 80}) : 0;
  const std::size_t salt = rules.second ? random.below(100) : 0;
  std::size_t globals = 0;
  for (Operation& operation : program.operations) {
    if (second > 0) {
      // The registry is chosen by the hook's name, so that removals go where their adds went.
      const std::string* name = operation.hook_name();
      operation.set_second(name ? (digest(*name) / 7 + salt) % 100 < second
                                : random.percent(second));
    }
    Add* add = operation.as<Add>();
    if (!add) continue;
    add->spec.global = random.percent(global) && ++globals <= max_global_hooks;
    add->spec.prepend = !add->spec.global && random.percent(prepend);
    add->spec.replace = !add->spec.global && random.percent(replace);
  }
}

void add_lifecycle(Program& program, Random& random, const Rules& rules) {
  Lifecycle(program, random, rules).vary();
}

}  // namespace hookproof
