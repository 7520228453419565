#include "properties/engine/generate/generate.h"

#include <rapidcheck.h>

#include <algorithm>

#include "model/program/limits.h"
#include "model/program/tree.h"
#include "properties/engine/generate/generator.h"
#include "properties/engine/generate/parts.h"
#include "properties/engine/generate/random.h"
#include "properties/engine/generate/swarm.h"

namespace hookproof {
namespace {

/// Roughly how many callbacks a program may run before its ending, so that one large program does
/// not use the time of a thousand small ones.
constexpr std::size_t work_per_program = 6000;
constexpr std::size_t work_per_forward = 6;

/// Generates core operations. It tracks which hooks exist, so that most removals hit one.
class Generator {
 public:
  Generator(const rc::Random& source, std::size_t size)
      : random_(source),
        swarm_(draw_swarm(random_, size)),
        tree_(swarm_.modules),
        live_(swarm_.modules.size()),
        next_fresh_name_(swarm_.hook_names) {}

  Program finish() && {
    operations_.reserve(64);
    if (swarm_.populate) populate();
    std::size_t bursts = swarm_.bursts;
    for (std::size_t left = swarm_.length; left > 0 && has_room(); --left) {
      if (random_.below(left) < bursts) {
        --bursts;
        draw_burst();
      } else {
        draw_step();
      }
    }
    draw_ending();
    return {std::move(swarm_.modules), std::move(operations_)};
  }

 private:
  [[nodiscard]] bool has_room() const { return work_ < work_per_program; }

  ModuleId any_module() { return static_cast<ModuleId>(random_.below(live_.size())); }
  ModuleId draw_module() { return random_.percent(swarm_.focus) ? swarm_.hot : any_module(); }

  /// Returns the module itself or one of its ancestors, often the root.
  ModuleId draw_above(ModuleId module) {
    const std::size_t depth = tree_.depth(module);
    for (std::size_t up = random_.percent(50) ? depth - 1 : random_.below(depth); up > 0; --up) {
      module = swarm_.modules[module].parent.value_or(module);
    }
    return module;
  }

  HookSpec draw_spec() {
    HookSpec spec{random_.percent(swarm_.pre), Around::none, random_.percent(swarm_.post),
                  random_.percent(swarm_.state)};
    if (random_.percent(swarm_.around)) spec.around = Around::once;
    if (random_.percent(swarm_.twice)) spec.around = Around::twice;
    if (random_.percent(swarm_.skip)) spec.around = Around::skip;
    // A hook with no callback is legal but shows little.
    if (!spec.has_callback() && random_.percent(85)) {
      (random_.percent(50) ? spec.pre : spec.post) = true;
    }
    return spec;
  }

  std::string draw_name() { return swarm_.hook_name(random_.below(swarm_.hook_names)); }
  std::string fresh_name() { return swarm_.hook_name(next_fresh_name_++); }

  Operation draw_add(ModuleId module) {
    std::string name = draw_name();
    for (int tries = 3; tries > 0 && find(module, name) != live_[module].end(); --tries) {
      if (random_.percent(80)) name = draw_name();
    }
    return {module, Add{std::move(name), draw_spec()}};
  }

  /// Returns the name of one of the module's hooks. It favours the two ends of the chain and their
  /// neighbours, because removing those takes special code.
  std::string draw_victim(ModuleId module) {
    const auto& chain = live_[module];
    if (random_.percent(60)) return random_.pick(chain).name;
    const std::size_t offset = random_.below(2) % chain.size();
    return chain[random_.percent(50) ? offset : chain.size() - 1 - offset].name;
  }

  Operation draw_remove(ModuleId module) {
    for (int tries = 4; tries > 0 && live_[module].empty(); --tries) module = draw_module();
    const bool aimed = !live_[module].empty() && random_.percent(88);
    Remove remove{aimed ? draw_victim(module) : draw_name(), random_.percent(swarm_.recurse)};
    return {remove.recurse || random_.percent(10) ? draw_above(module) : module, std::move(remove)};
  }

  Operation draw_operation() {
    const ModuleId module = draw_module();
    const std::string_view keyword = operation_keywords[random_.weighted(swarm_.weights)];
    if (keyword == "add") return draw_add(module);
    if (keyword == "remove") return draw_remove(module);
    if (keyword == "list") return {module, List{}};
    if (keyword == "call") return {draw_above(module), Call{}};
    if (keyword == "reset") return {draw_above(module), Reset{random_.percent(swarm_.recurse)}};
    return {draw_above(module), random_.percent(85) ? draw_context() : Context{}};
  }

  Context draw_context() { return {swarm_.context_name(random_.below(swarm_.context_names))}; }

  /// Emits one operation, and sometimes a context and a call that show a hook's state after it.
  void draw_step() {
    const Operation operation = draw_operation();
    emit(operation);
    const Add* add = operation.as<Add>();
    if (((add && add->spec.state) || operation.as<Reset>()) && random_.percent(swarm_.prompt)) {
      const ModuleId above = draw_above(operation.module);
      emit({above, draw_context()});
      emit({above, Call{}});
    }
  }

  /// Emits a run of similar operations, to reach counts that independent draws almost never do.
  void draw_burst() {
    const std::size_t count = random_.extent(2, swarm_.longest_burst);
    const ModuleId module = draw_module();
    switch (random_.weighted({10, 8, 3, 1, 1, 3})) {
      case 0: return grow(module, count);
      case 1: return repeat(count);
      case 2: return churn(module, count);
      case 3: return spread(draw_above(module));
      case 4: return drain(module, count);
      default: return tour_contexts(draw_above(module), count);
    }
  }

  void grow(ModuleId module, std::size_t count) {
    // In a long chain, some skipping hook would always hide the ones inside it.
    swarm_.skip = std::min(swarm_.skip, 50 / count);
    while (count-- > 0 && has_room()) emit({module, Add{fresh_name(), draw_spec()}});
  }

  void repeat(std::size_t count) {
    if (live_[swarm_.hot].empty()) emit(draw_add(swarm_.hot));
    const std::size_t first = operations_.size();
    if (random_.percent(40)) {
      emit({draw_above(draw_module()), Call{}});
    } else if (swarm_.state > 0 && random_.percent(40)) {
      visit_state(draw_above(draw_module()));
    } else {
      for (std::size_t steps = random_.between(1, 3); steps > 0; --steps) draw_step();
    }
    const std::size_t period = operations_.size() - first;
    // Only the first period is copied, because emit() drops an add once the hooks are at the limit.
    for (std::size_t i = 0; i < count * period && has_room(); ++i) {
      emit(operations_.at(first + i % period));
    }
  }

  /// Emits what a diffusion pipeline does for each image: reset, set a context, call.
  void visit_state(ModuleId module) {
    emit({module, Reset{true}});
    emit({module, draw_context()});
    emit({module, Call{}});
  }

  /// Gives a large tree enough hooks to be worth its cost.
  void populate() {
    if (random_.percent(40)) spread(draw_above(swarm_.hot));
    grow(swarm_.hot, random_.scale(1, 16));
  }

  void churn(ModuleId module, std::size_t count) {
    const std::string name = draw_name();
    while (count-- > 0 && has_room()) {
      emit({module, Remove{name}});
      emit({module, Add{name, draw_spec()}});
    }
  }

  void spread(ModuleId top) {
    const std::string name = draw_name();
    for (const ModuleId module : tree_.scope(top)) emit({module, Add{name, draw_spec()}});
  }

  /// Removes hooks, with calls in between, since a later removal can hide an earlier one's damage.
  void drain(ModuleId module, std::size_t count) {
    const std::size_t calls_percent = 300 / std::max<std::size_t>(live_[module].size(), 12);
    while (count-- > 0 && !live_[module].empty()) {
      const bool recurse = random_.percent(swarm_.recurse);
      emit({recurse ? draw_above(module) : module, Remove{draw_victim(module), recurse}});
      if (live_[module].size() > 2 && random_.percent(calls_percent)) emit({module, Call{}});
    }
  }

  /// Uses many contexts, then comes back to the first.
  void tour_contexts(ModuleId module, std::size_t count) {
    HookSpec spec = draw_spec();
    spec.state = true;
    emit({module, Add{draw_name(), spec}});
    for (std::size_t i = 0; i <= count && has_room(); ++i) {
      emit({module, Context{swarm_.context_name(i % count)}});
      emit({module, Call{}});
    }
  }

  /// Calls and lists, removes every hook, and calls and lists again. That shows a hook that stays.
  void draw_ending() {
    std::vector<ModuleId> hooked;
    std::vector<ModuleId> roots;
    for (ModuleId module = 0; module < live_.size(); ++module) {
      if (!live_[module].empty()) hooked.push_back(module);
      if (!swarm_.modules[module].parent) roots.push_back(module);
    }
    const auto look = [&] {
      for (const ModuleId root : roots) emit({root, Call{}});
      for (const ModuleId module : hooked) emit({module, List{}});
    };
    look();
    // Reset and context walk the tree, so they must meet whatever tree the program has built.
    if (swarm_.state > 0 && random_.percent(60)) {
      for (std::size_t visits = random_.between(1, 2); visits > 0; --visits) {
        visit_state(random_.pick(roots));
      }
    }
    // Now and then the hooks stay, to be destroyed with their modules.
    if (random_.percent(10)) return;
    for (const ModuleId module : hooked) drain(module, live_[module].size());
    look();
  }

  std::vector<Add>::iterator find(ModuleId module, const std::string& name) {
    return std::ranges::find_if(live_[module], [&](const Add& hook) {
      // Most names of a long chain differ in their last letter, which is quicker to compare.
      return hook.name.back() == name.back() && hook.name == name;
    });
  }

  void emit(Operation operation) {
    work_ += 2;
    if (auto* add = operation.as<Add>()) {
      if (hooks_ == limits::nested_hooks) return;
      if (add->spec.around == Around::twice && ++twice_hooks_ > max_twice_hooks) {
        add->spec.around = Around::once;
      }
      if (find(operation.module, add->name) == live_[operation.module].end()) {
        live_[operation.module].push_back(*add);
        ++hooks_;
      }
    } else if (const auto* remove = operation.as<Remove>()) {
      for (const ModuleId module : tree_.scope(operation.module, remove->recurse)) {
        const auto hook = find(module, remove->name);
        if (hook == live_[module].end()) continue;
        --hooks_;
        live_[module].erase(hook);
      }
    } else if (operation.as<Call>()) {
      work_ += work_of_call(operation.module);
    } else {
      work_ += live_[operation.module].size() + (operation.recursive() ? live_.size() : 0);
    }
    operations_.push_back(std::move(operation));
  }

  [[nodiscard]] std::size_t work_of_call(ModuleId module) const {
    std::size_t work = work_per_forward;
    for (const ModuleId child : tree_.children(module)) work += work_of_call(child);
    for (const Add& hook : live_[module]) {
      work = 2 + work * static_cast<std::size_t>(hook.spec.inward_calls());
    }
    return work;
  }

  Random random_;
  Swarm swarm_;
  ModuleTree tree_;
  std::vector<std::vector<Add>> live_;
  std::vector<Operation> operations_;
  std::size_t next_fresh_name_;
  std::size_t hooks_ = 0;
  std::size_t twice_hooks_ = 0;
  std::size_t work_ = 0;
};

}  // namespace

rc::Gen<Program> programs(const Rules& rules, bool lifecycle) {
  return [=](const rc::Random& source, int size) {
    return rc::shrinkable::lambda([=] {
      Random random(rc::Random(source).split());
      auto scale = static_cast<std::size_t>(std::clamp(size, 0, 100));
      // What happens inside a few hooks matters more here than how many there are.
      if (lifecycle && random.percent(90)) scale /= 8;
      Program program = Generator(source, scale).finish();
      add_registration_flags(program, random, rules);
      if (lifecycle) add_lifecycle(program, random, rules);
      restrict_to(rules, program);
      return program;
    });
  };
}

Program generate(std::uint64_t seed, std::size_t index, Profile profile, const Rules& rules) {
  const int size = static_cast<int>(std::min<std::size_t>(4 * index, 100));
  const rc::Random source({seed, index, 0, 0});
  Random random(source);
  switch (family_of(profile)) {
    case Family::hooks: break;
    case Family::autograd: return generate_autograd(random, rules);
    case Family::compile: return generate_compile(random, rules);
    case Family::network: return generate_network(random, networks_in(profile, rules), rules);
  }
  return programs(rules, profile == Profile::lifecycle)(source, size).value();
}

}  // namespace hookproof
