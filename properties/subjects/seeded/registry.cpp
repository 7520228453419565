// A tensor-free registry for the core profile. It is correct except for one chosen fault.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <list>

#include "properties/subjects/seeded/base.h"

namespace hookproof::seeded {
namespace {

class Registry : public BaseRegistry {
 public:
  Registry(Fault fault, const std::vector<Layer>& layers) : BaseRegistry(fault, layers) {
    for (const Layer& layer : layers) {
      for (const ModuleId child : layer.children()) modules_[child].is_root = false;
    }
  }

  ~Registry() override {
    for (ModuleId module = 0; module < modules_.size(); ++module) {
      if (has(Fault::teardown_skips_children) && !modules_[module].is_root) continue;
      for (const auto& entry : modules_[module].chain) entry->probe.detach(layers_[module]);
    }
  }

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    ModuleHooks& hooks = modules_[module];
    if (has(Fault::duplicate_replaces)) remove(module, name, false);
    const auto clashes = [&](const auto& entry) {
      return has(Fault::name_truncated) ? entry->name.substr(0, 32) == name.substr(0, 32)
                                        : entry->name == name;
    };
    const bool taken = std::ranges::any_of(hooks.chain, clashes) ||
                       (has(Fault::name_not_freed) && hooks.removed.contains(name));
    if (!taken || has(Fault::duplicate_attaches)) probe.attach(layers_[module]);
    if (taken) return false;

    Entry entry{name, probe, layers_[module]};
    if (has(Fault::state_keyed_by_name)) *entry.uses = hooks.removed[name];
    hooks.chain.push_back(std::make_shared<Entry>(std::move(entry)));
    hooks.edited = true;
    return true;
  }

  void remove(ModuleId top, const std::string& name, bool recurse) override {
    for (const ModuleId module : walk(top, recurse)) {
      Chain& chain = modules_[module].chain;
      const auto found = std::ranges::find_if(chain, [&](const auto& entry) {
        return has(Fault::remove_matches_prefix) ? entry->name.starts_with(name)
                                                 : entry->name == name;
      });
      if (found == chain.end()) {
        if (has(Fault::remove_absent_aborts) && !chain.empty()) std::abort();
        continue;
      }
      const Probe probe = (*found)->probe;
      unlink(module, found);
      if (module == top || !has(Fault::recursion_skips_detach)) probe.detach(layers_[module]);
      if (has(Fault::recursion_stops_at_hit)) return;
    }
  }

  void reset(ModuleId top, bool recurse) override {
    if (modules_[top].chain.size() >= 2) {
      // NOLINTNEXTLINE(bugprone-infinite-loop)
      for (std::list<std::string> hoard; has(Fault::glutton);) hoard.emplace_back(1U << 20U, 'x');
      if (has(Fault::canary)) std::raise(SIGSEGV);
    }
    BaseRegistry::reset(top, recurse);
  }

  void context(ModuleId top, const std::optional<std::string>& name) override {
    if (has(Fault::canary) && modules_[top].chain.size() >= 3) pause();
    BaseRegistry::context(top, name);
  }

  CallResult call(ModuleId module, Value input) override {
    drifted_ = false;
    const Value output = enter(module, input);
    return {output, !drifted_};
  }

  std::vector<HookId> list(ModuleId module) override {
    auto hooks = BaseRegistry::list(module);
    if (has(Fault::canary) && hooks.size() >= 4) std::swap(hooks[0], hooks[1]);
    return hooks;
  }

  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    auto& last = modules_[module].remembered;
    if (has(Fault::lookup_remembered) && last && last->name == name) return last->probe.id();
    const auto entry = named(module, name);
    return entry ? std::optional((last = entry)->probe.id()) : std::nullopt;
  }

 private:
  void unlink(ModuleId module, Chain::iterator position) {
    ModuleHooks& hooks = modules_[module];
    const bool outermost = position + 1 == hooks.chain.end();
    hooks.removed[(*position)->name] = *(*position)->uses;
    if (has(Fault::splice_drops_around) && !outermost) position[1]->wraps = false;
    if (has(Fault::detach_leaves_weights) && layers_[module].kind() == "attention") {
      hooks.weights_changed = true;
    }
    hooks.edited = !(has(Fault::outermost_survives) && outermost);
    if (!hooks.edited) hooks.plan = hooks.chain;
    if (has(Fault::swap_and_pop)) {
      *position = hooks.chain.back();
      hooks.chain.pop_back();
    } else {
      hooks.chain.erase(position);
    }
  }

  Value enter(ModuleId module, Value value) {
    ModuleHooks& hooks = modules_[module];
    const bool stale =
        (has(Fault::plan_keyed_by_length) && hooks.plan.size() == hooks.chain.size()) ||
        (has(Fault::plan_frozen_when_hot) && hooks.calls++ >= 100);
    if (std::exchange(hooks.edited, false) && !stale) hooks.plan = hooks.chain;
    if (has(Fault::inline_buffer_overflows) && hooks.plan.size() > 16) hooks.plan.resize(16);
    return run(module, hooks.plan.size(), value);
  }

  /// Runs the first `count` hooks of the plan, newest first. Pre callbacks change `argument`.
  Value run(ModuleId module, std::size_t count, Value& argument) {
    std::vector<Entry*> entered;
    std::optional<Value> output;
    while (count > 0 && !output) {
      Entry& entry = *modules_[module].plan[--count];
      const Value received = argument;
      argument = entry.probe.pre(layers_[module], argument, state(entry, Feature::pre));
      bool skipped = false;
      if (entry.wraps && !(has(Fault::around_mask_overflows) && count >= 64)) {
        output =
            wrap(module, count, has(Fault::around_drops_pre_result) ? received : argument, skipped);
      }
      if (!(has(Fault::skip_drops_post) && skipped)) entered.push_back(&entry);
    }
    Value result = output ? *output : forward(module, argument);
    if (!has(Fault::posts_in_pre_order)) std::reverse(entered.begin(), entered.end());
    for (Entry* entry : entered) {
      result = entry->probe.post(layers_[module], result, state(*entry, Feature::post));
    }
    return result;
  }

  Value wrap(ModuleId module, std::size_t index, Value value, bool& skipped) {
    Entry& entry = *modules_[module].plan[index];
    skipped = true;
    Value passed = 0;
    const auto inward = [&](Value argument) {
      if (std::exchange(skipped, false) || !has(Fault::twice_reuses_argument)) passed = argument;
      return run(module, index, passed);
    };
    return entry.probe.around(layers_[module], value, inward, state(entry, Feature::around));
  }

  Value forward(ModuleId module, Value value) {
    const bool cast = has(Fault::attach_casts_weights) && !modules_[module].chain.empty() &&
                      layers_[module].kind() == "conv2d";
    drifted_ = drifted_ || cast || modules_[module].weights_changed;
    value = layers_[module].forward(value);
    for (const ModuleId child : layers_[module].children()) value = enter(child, value);
    return value;
  }

  bool drifted_ = false;
};

class SeededLibrary : public Library {
 public:
  explicit SeededLibrary(Fault fault) : fault_(fault) {}

  [[nodiscard]] Traits traits() const override {
    using enum Feature;
    return {{pre, around, post, state, attach, recurse, list, find},
            {.teardown = Dialect::Teardown::detaches}};
  }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<Registry>(fault_, layers);
  }

 private:
  Fault fault_;
};

}  // namespace

std::unique_ptr<Library> load(Fault fault) {
  if (fault >= Fault::none_in_lifecycle) return load_lifecycle(fault);
  return std::make_unique<SeededLibrary>(fault);
}

}  // namespace hookproof::seeded
