// A tensor-free registry for the lifecycle profile. It is correct except for one chosen fault.
#include "model/program/value.h"
#include "properties/subjects/seeded/base.h"

namespace hookproof::seeded {
namespace {

/// The state that outlives any one set of modules.
struct Process {
  Fault fault;
  bool grad = false;
  std::vector<Layer> retained{};
};

class Registry : public BaseRegistry {
 public:
  Registry(Process& process, const std::vector<Layer>& layers)
      : BaseRegistry(process.fault, layers), process_(process) {}

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    ModuleHooks& hooks = modules_[module];
    if (named(module, name) || !hooks.attaching.insert(name).second) return false;
    const auto entry = std::make_shared<Entry>(Entry{name, probe, layers_[module]});
    finally([&] { probe.attach(layers_[module]); },
            [&](bool threw) {
              hooks.attaching.erase(name);
              if (!threw || has(Fault::failed_attach_stays)) hooks.chain.push_back(entry);
            });
    if (has(Fault::hook_owns_module)) process_.retained = {layers_[module]};
    return true;
  }

  void remove(ModuleId top, const std::string& name, bool recurse) override {
    for (const ModuleId module : walk(top, recurse)) take_out(module, named(module, name));
  }

  CallResult call(ModuleId module, Value input) override { return {enter(module, input)}; }

  void in_context(ModuleId module, const std::string& name, const Body& body) override {
    context(module, name);
    finally(body, [&](bool threw) {
      if (!threw || !has(Fault::context_survives_exception)) context(module, std::nullopt);
    });
  }

  bool with_hook(ModuleId module, const std::string& name, const Probe& probe,
                 const Body& body) override {
    if (!add(module, name, probe)) return false;
    const auto mine = named(module, name);
    finally(body, [&](bool) {
      const auto present = named(module, name);
      if (present == mine || has(Fault::scope_removes_by_name)) take_out(module, present);
    });
    return true;
  }

  bool reload(ModuleId module) override {
    return !has(Fault::hook_renames_weights) || modules_[module].chain.empty();
  }

  std::unique_ptr<Subject> clone(const std::vector<Layer>& layers, bool /*saved*/) override {
    auto copy = std::make_unique<Registry>(process_, layers);
    for (ModuleId module = 0; module < modules_.size(); ++module) {
      for (const auto& original : modules_[module].chain) {
        Entry entry = *original;
        if (!has(Fault::copy_runs_original)) entry.layer = layers[module];
        if (!has(Fault::copy_shares_state)) entry.uses = std::make_shared<Uses>(*entry.uses);
        copy->modules_[module].chain.push_back(std::make_shared<Entry>(std::move(entry)));
      }
    }
    return copy;
  }

 private:
  template <class Work, class End>
  static void finally(const Work& work, const End& end) {
    try {
      work();
    } catch (const PlannedError&) {
      end(true);
      throw;
    }
    end(false);
  }

  void take_out(ModuleId module, const std::shared_ptr<Entry>& entry) {
    if (!entry) return;
    ModuleHooks& hooks = modules_[module];
    std::erase(hooks.chain, entry);
    if (has(Fault::removed_hook_retained)) hooks.remembered = entry;
    finally([&] { entry->probe.detach(layers_[module]); },
            [&](bool threw) {
              if (!threw || !has(Fault::failed_detach_halfway)) return;
              entry->runs = false;
              hooks.chain.push_back(entry);
            });
  }

  Value enter(ModuleId module, Value value) {
    ModuleHooks& hooks = modules_[module];
    if (hooks.calls > 0 && has(Fault::reentry_bypasses)) return forward(module, value);
    const bool stuck = hooks.calls > 0 && has(Fault::busy_after_exception) && failed_;
    const Chain snapshot = stuck ? hooks.plan : hooks.chain;
    if (has(Fault::busy_after_exception)) hooks.plan = snapshot;
    const Chain& chain = has(Fault::call_reads_live_chain) ? hooks.chain : snapshot;
    ++hooks.calls;
    finally([&] { value = run(module, chain, chain.size(), value); },
            [&](bool threw) {
              failed_ = failed_ || threw;
              if (!threw || !has(Fault::busy_after_exception)) --hooks.calls;
            });
    return value;
  }

  /// Runs the first `count` hooks, newest first.
  Value run(ModuleId module, const Chain& chain, std::size_t count, Value value) {
    count = std::min(count, chain.size());
    if (count == 0) return forward(module, value);
    const std::shared_ptr<Entry> entry = chain[count - 1];  // NOLINT: the chain may change.
    if (!entry->runs) return run(module, chain, count - 1, value);
    const Probe& probe = entry->probe;
    const Layer& layer = entry->layer;
    const auto inward = [&](Value argument) {
      if (has(Fault::around_drops_keyword) && probe.has(Feature::around)) {
        argument = positional_of(argument);
      }
      const bool before =
          std::exchange(process_.grad, process_.grad && !probe.has(Feature::nograd));
      finally([&] { argument = run(module, chain, count - 1, argument); },
              [&](bool threw) {
                if (!threw || !has(Fault::nograd_leaks)) process_.grad = before;
              });
      return argument;
    };
    value = probe.pre(layer, value, state(*entry, Feature::pre));
    finally([&] { value = probe.around(layer, value, inward, state(*entry, Feature::around)); },
            [&](bool threw) {
              if (threw && (count == 1 || !has(Fault::unwind_skips_outer))) probe.unwind(layer);
            });
    try {
      return probe.post(layer, value, state(*entry, Feature::post));
    } catch (const PlannedError&) {
      if (!has(Fault::post_swallows)) throw;
      return value;
    }
  }

  Value forward(ModuleId module, Value value) {
    value = layers_[module].forward(value, process_.grad);
    for (const ModuleId child : layers_[module].children()) value = enter(child, value);
    return value;
  }

  Process& process_;
  bool failed_ = false;
};

class LifecycleLibrary : public Library {
 public:
  explicit LifecycleLibrary(Fault fault) : process_{fault} {}

  [[nodiscard]] Traits traits() const override {
    using enum Feature;
    return {{pre,     around,        post,       state,      always,         kwargs,    nograd,
             attach,  recurse,       list,       exceptions, failing_detach, reactions, exact_names,
             sharing, context_scope, hook_scope, grad,       reload,         clone,     drop}};
  }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<Registry>(process_, layers);
  }
  void set_grad(bool enabled) override { process_.grad = enabled; }

 private:
  Process process_;
};

}  // namespace

std::unique_ptr<Library> load_lifecycle(Fault fault) {
  return std::make_unique<LifecycleLibrary>(fault);
}

}  // namespace hookproof::seeded
