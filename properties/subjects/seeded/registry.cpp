// A tensor-free registry for the core profile. It is correct except for one chosen fault.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "properties/subjects/seeded/faults.h"

namespace hookproof::seeded {
namespace {

using Uses = std::map<std::string, std::uint32_t>;

struct Entry {
  std::string name;
  Probe probe;
  bool wraps;
  std::optional<std::string> context{};
  Uses uses{};
};
/// Oldest first.
using Chain = std::vector<std::shared_ptr<Entry>>;

struct ModuleHooks {
  Chain chain;
  /// The hooks that calls run. This is rebuilt from the chain on the first call after an edit.
  Chain plan;
  bool edited = false;
  std::size_t calls = 0;
  std::map<std::string, Uses> removed;
  std::shared_ptr<Entry> last_found;
  std::optional<std::vector<ModuleId>> context_targets;
  bool weights_changed = false;
  bool is_root = true;
};

class Registry : public Subject {
 public:
  Registry(Fault fault, const std::vector<Layer>& layers)
      : fault_(fault), layers_(layers), places_(layers.size()) {
    for (const Layer& layer : layers) {
      for (const ModuleId child : layer.children()) places_[child].is_root = false;
    }
  }

  ~Registry() override {
    for (ModuleId module = 0; module < places_.size(); ++module) {
      if (has(Fault::teardown_skips_children) && !places_[module].is_root) continue;
      for (const auto& entry : places_[module].chain) entry->probe.detach(layers_[module]);
    }
  }

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    ModuleHooks& place = places_[module];
    if (has(Fault::duplicate_replaces)) remove(module, name, false);
    const auto clashes = [&](const auto& entry) {
      return has(Fault::name_truncated) ? entry->name.substr(0, 32) == name.substr(0, 32)
                                        : entry->name == name;
    };
    const bool taken = std::any_of(place.chain.begin(), place.chain.end(), clashes) ||
                       (has(Fault::name_not_freed) && place.removed.contains(name));
    if (!taken || has(Fault::duplicate_attaches)) probe.attach(layers_[module]);
    if (taken) return false;

    Entry entry{name, probe, probe.has(Feature::around)};
    if (has(Fault::state_keyed_by_name)) entry.uses = place.removed[name];
    place.chain.push_back(std::make_shared<Entry>(std::move(entry)));
    place.edited = true;
    return true;
  }

  void remove(ModuleId top, const std::string& name, bool recurse) override {
    for (const ModuleId module : walk(top, recurse)) {
      Chain& chain = places_[module].chain;
      const auto found = std::find_if(chain.begin(), chain.end(), [&](const auto& entry) {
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
    for (const ModuleId module : walk(top, recurse)) {
      const Chain& chain = places_[module].chain;
      std::for_each(chain.rbegin(), chain.rend(), [&](const auto& entry) {
        if (!entry->probe.has(Feature::state)) return;
        std::erase_if(entry->uses, [&](const auto& state) {
          return !has(Fault::reset_current_only) || state.first == entry->context;
        });
        if (!has(Fault::reset_keeps_context)) entry->context.reset();
        entry->probe.reset(layers_[has(Fault::reset_passes_root) ? top : module]);
      });
    }
  }

  void context(ModuleId top, const std::optional<std::string>& name) override {
    auto& targets = places_[top].context_targets;
    if (!targets || !has(Fault::children_cached)) {
      targets = walk(top, true);
      std::erase_if(*targets, [&](ModuleId id) { return id != top && places_[id].chain.empty(); });
    }
    for (const ModuleId module : *targets) {
      for (const auto& entry : places_[module].chain) {
        if (entry->probe.has(Feature::state)) entry->context = name;
      }
    }
  }

  CallResult call(ModuleId module, Value input) override {
    drifted_ = false;
    const Value output = enter(module, input);
    return {output, !drifted_};
  }

  std::vector<HookId> list(ModuleId module) override {
    std::vector<HookId> found;
    for (const auto& entry : places_[module].chain) found.push_back(entry->probe.id());
    return found;
  }

  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    auto& last = places_[module].last_found;
    if (has(Fault::lookup_remembered) && last && last->name == name) return last->probe.id();
    for (const auto& entry : places_[module].chain) {
      if (entry->name == name) return (last = entry)->probe.id();
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool has(Fault fault) const { return fault_ == fault; }

  [[nodiscard]] std::vector<ModuleId> walk(ModuleId top, bool recurse,
                                           std::size_t level = 0) const {
    std::vector<ModuleId> found{top};
    if (!recurse || (has(Fault::walk_depth_bounded) && level == 16)) return found;
    const auto& children = layers_[top].children();
    for (std::size_t i = 0; i < children.size(); ++i) {
      if (has(Fault::walk_width_bounded) && i == 32) break;
      const auto below = walk(children[i], true, level + 1);
      found.insert(found.end(), below.begin(), below.end());
    }
    return found;
  }

  void unlink(ModuleId module, Chain::iterator position) {
    ModuleHooks& place = places_[module];
    const bool outermost = position + 1 == place.chain.end();
    place.removed[(*position)->name] = (*position)->uses;
    if (has(Fault::splice_drops_around) && !outermost) position[1]->wraps = false;
    if (has(Fault::detach_leaves_weights) && layers_[module].kind() == "attention") {
      place.weights_changed = true;
    }
    place.edited = !(has(Fault::outermost_survives) && outermost);
    if (!place.edited) place.plan = place.chain;
    if (has(Fault::swap_and_pop)) {
      *position = place.chain.back();
      place.chain.pop_back();
    } else {
      place.chain.erase(position);
    }
  }

  Value enter(ModuleId module, Value value) {
    ModuleHooks& place = places_[module];
    const bool stale =
        (has(Fault::plan_keyed_by_length) && place.plan.size() == place.chain.size()) ||
        (has(Fault::plan_frozen_when_hot) && place.calls++ >= 100);
    if (std::exchange(place.edited, false) && !stale) place.plan = place.chain;
    if (has(Fault::inline_buffer_overflows) && place.plan.size() > 16) place.plan.resize(16);
    return run(module, place.plan.size(), value);
  }

  /// Runs the first `count` hooks of the plan, newest first. Pre callbacks change `argument`.
  Value run(ModuleId module, std::size_t count, Value& argument) {
    std::vector<Entry*> entered;
    std::optional<Value> output;
    while (count > 0 && !output) {
      Entry& entry = *places_[module].plan[--count];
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
    Entry& entry = *places_[module].plan[index];
    skipped = true;
    Value passed = 0;
    const auto inward = [&](Value argument) {
      if (std::exchange(skipped, false) || !has(Fault::twice_reuses_argument)) passed = argument;
      return run(module, index, passed);
    };
    return entry.probe.around(layers_[module], value, inward, state(entry, Feature::around));
  }

  Value forward(ModuleId module, Value value) {
    const bool cast = has(Fault::attach_casts_weights) && !places_[module].chain.empty() &&
                      layers_[module].kind() == "conv2d";
    drifted_ = drifted_ || cast || places_[module].weights_changed;
    value = layers_[module].forward(value);
    for (const ModuleId child : layers_[module].children()) value = enter(child, value);
    return value;
  }

  State state(Entry& entry, Feature callback) const {
    if (!entry.context || !entry.probe.has(callback)) return {};
    const std::string key = has(Fault::contexts_share_state) ? "" : *entry.context;
    if (has(Fault::contexts_evicted) && entry.uses.size() == 8 && !entry.uses.contains(key)) {
      entry.uses.clear();
    }
    return {*entry.context, &entry.uses[key]};
  }

  Fault fault_;
  std::vector<Layer> layers_;
  std::vector<ModuleHooks> places_;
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
