// A tensor-free registry for the lifecycle profile. It is correct except for one chosen fault.
#include <algorithm>
#include <map>
#include <set>

#include "model/program/value.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof::seeded {
namespace {

using Uses = std::map<std::string, std::uint32_t>;

struct Entry {
  std::string name;
  Probe probe;
  Layer first_home;
  std::optional<std::string> context{};
  std::shared_ptr<Uses> uses = std::make_shared<Uses>();
  bool runs = true;
};
/// Oldest first.
using Chain = std::vector<std::shared_ptr<Entry>>;

struct ModuleHooks {
  Chain chain;
  /// The chain that the latest call began with. Only Fault::busy_after_exception uses it.
  Chain plan;
  std::size_t calls_running = 0;
  std::set<std::string> attaching;
  std::shared_ptr<Entry> last_removed;
};

/// The state that outlives any one set of modules.
struct Process {
  Fault fault;
  bool grad = false;
  std::vector<Layer> retained{};
};

class Registry : public Subject {
 public:
  Registry(Process& process, const std::vector<Layer>& layers)
      : process_(process), layers_(layers), places_(layers.size()) {}

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    ModuleHooks& place = places_[module];
    if (named(module, name) || !place.attaching.insert(name).second) return false;
    const auto entry = std::make_shared<Entry>(Entry{name, probe, layers_[module]});
    try {
      probe.attach(layers_[module]);
    } catch (const PlannedError&) {
      place.attaching.erase(name);
      if (has(Fault::failed_attach_stays)) place.chain.push_back(entry);
      throw;
    }
    place.attaching.erase(name);
    place.chain.push_back(entry);
    if (has(Fault::hook_owns_module)) process_.retained = {layers_[module]};
    return true;
  }

  void remove(ModuleId top, const std::string& name, bool recurse) override {
    for (const ModuleId module : walk(top, recurse)) take_out(module, named(module, name));
  }

  CallResult call(ModuleId module, Value input) override { return {enter(module, input)}; }

  void reset(ModuleId top, bool recurse) override {
    for (const ModuleId module : walk(top, recurse, has(Fault::shared_reset_twice))) {
      const Chain& chain = places_[module].chain;
      std::for_each(chain.rbegin(), chain.rend(), [&](const auto& entry) {
        if (!entry->probe.has(Feature::state)) return;
        entry->uses->clear();
        entry->context.reset();
        entry->probe.reset(layers_[module]);
      });
    }
  }

  void context(ModuleId top, const std::optional<std::string>& name) override {
    for (const ModuleId module : walk(top, true)) {
      for (const auto& entry : places_[module].chain) {
        if (entry->probe.has(Feature::state)) entry->context = name;
      }
    }
  }

  std::vector<HookId> list(ModuleId module) override {
    std::vector<HookId> found;
    for (const auto& entry : places_[module].chain) found.push_back(entry->probe.id());
    return found;
  }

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
    return !has(Fault::hook_renames_weights) || places_[module].chain.empty();
  }

  std::unique_ptr<Subject> clone(const std::vector<Layer>& layers, bool /*saved*/) override {
    auto copy = std::make_unique<Registry>(process_, layers);
    for (ModuleId module = 0; module < places_.size(); ++module) {
      for (const auto& original : places_[module].chain) {
        Entry entry = *original;
        if (!has(Fault::copy_runs_original)) entry.first_home = layers[module];
        if (!has(Fault::copy_shares_state)) entry.uses = std::make_shared<Uses>(*entry.uses);
        copy->places_[module].chain.push_back(std::make_shared<Entry>(std::move(entry)));
      }
    }
    return copy;
  }

 private:
  [[nodiscard]] bool has(Fault fault) const { return process_.fault == fault; }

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

  [[nodiscard]] std::shared_ptr<Entry> named(ModuleId module, const std::string& name) const {
    for (const auto& entry : places_[module].chain) {
      if (entry->name == name) return entry;
    }
    return nullptr;
  }

  [[nodiscard]] std::vector<ModuleId> walk(ModuleId top, bool recurse, bool repeats = false) const {
    std::vector<ModuleId> found{top};
    if (!recurse) return found;
    for (const ModuleId child : layers_[top].children()) {
      for (const ModuleId below : walk(child, true, repeats)) {
        if (repeats || std::count(found.begin(), found.end(), below) == 0) found.push_back(below);
      }
    }
    return found;
  }

  void take_out(ModuleId module, const std::shared_ptr<Entry>& entry) {
    if (!entry) return;
    ModuleHooks& place = places_[module];
    std::erase(place.chain, entry);
    if (has(Fault::removed_hook_retained)) place.last_removed = entry;
    finally([&] { entry->probe.detach(layers_[module]); },
            [&](bool threw) {
              if (!threw || !has(Fault::failed_detach_halfway)) return;
              entry->runs = false;
              place.chain.push_back(entry);
            });
  }

  Value enter(ModuleId module, Value value) {
    ModuleHooks& place = places_[module];
    if (place.calls_running > 0 && has(Fault::reentry_bypasses)) return forward(module, value);
    const bool stuck = place.calls_running > 0 && has(Fault::busy_after_exception) && failed_;
    const Chain snapshot = stuck ? place.plan : place.chain;
    if (has(Fault::busy_after_exception)) place.plan = snapshot;
    const Chain& chain = has(Fault::call_reads_live_chain) ? place.chain : snapshot;
    ++place.calls_running;
    finally([&] { value = run(module, chain, chain.size(), value); },
            [&](bool threw) {
              failed_ = failed_ || threw;
              if (!threw || !has(Fault::busy_after_exception)) --place.calls_running;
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
    const Layer& layer = entry->first_home;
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
    value = probe.pre(layer, value, state(*entry));
    finally([&] { value = probe.around(layer, value, inward, state(*entry)); },
            [&](bool threw) {
              if (threw && (count == 1 || !has(Fault::unwind_skips_outer))) probe.unwind(layer);
            });
    try {
      return probe.post(layer, value, state(*entry));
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

  static State state(Entry& entry) {
    return entry.context ? State{*entry.context, &(*entry.uses)[*entry.context]} : State{};
  }

  Process& process_;
  std::vector<Layer> layers_;
  std::vector<ModuleHooks> places_;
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
