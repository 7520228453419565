// What the two tensor-free registries share: hooks in a vector for each module, and their states.
#pragma once

#include <algorithm>
#include <set>

#include "properties/subjects/seeded/faults.h"

namespace hookproof::seeded {

using Uses = std::map<std::string, std::uint32_t>;

struct Entry {
  std::string name;
  Probe probe;
  /// The module that the hook's callbacks are handed.
  Layer layer;
  std::optional<std::string> context{};
  std::shared_ptr<Uses> uses = std::make_shared<Uses>();
  /// A fault may switch off the around callback, or all callbacks.
  bool wraps = probe.has(Feature::around);
  bool runs = true;
};
/// The oldest hook comes first.
using Chain = std::vector<std::shared_ptr<Entry>>;

struct ModuleHooks {
  Chain chain;
  /// The hooks that calls run. A fault may leave this stale.
  Chain plan;
  bool edited = false;
  std::size_t calls = 0;
  std::set<std::string> attaching;
  std::map<std::string, Uses> removed;
  /// A hook that a fault holds on to.
  std::shared_ptr<Entry> remembered;
  std::optional<std::vector<ModuleId>> context_targets;
  bool weights_changed = false;
  bool is_root = true;
};

class BaseRegistry : public Subject {
 public:
  BaseRegistry(Fault fault, const std::vector<Layer>& layers)
      : fault_(fault), layers_(layers), modules_(layers.size()) {}

  void reset(ModuleId top, bool recurse) override {
    for (const ModuleId module : walk(top, recurse, has(Fault::shared_reset_twice))) {
      const Chain& chain = modules_[module].chain;
      std::for_each(chain.rbegin(), chain.rend(), [&](const auto& entry) {
        if (!entry->probe.has(Feature::state)) return;
        std::erase_if(*entry->uses, [&](const auto& state) {
          return !has(Fault::reset_current_only) || state.first == entry->context;
        });
        if (!has(Fault::reset_keeps_context)) entry->context.reset();
        entry->probe.reset(layers_[has(Fault::reset_passes_root) ? top : module]);
      });
    }
  }

  void context(ModuleId top, const std::optional<std::string>& name) override {
    auto& targets = modules_[top].context_targets;
    if (!targets || !has(Fault::children_cached)) {
      targets = walk(top, true);
      std::erase_if(*targets, [&](ModuleId id) { return id != top && modules_[id].chain.empty(); });
    }
    for (const ModuleId module : *targets) {
      for (const auto& entry : modules_[module].chain) {
        if (entry->probe.has(Feature::state)) entry->context = name;
      }
    }
  }

  std::vector<HookId> list(ModuleId module) override {
    std::vector<HookId> found;
    for (const auto& entry : modules_[module].chain) found.push_back(entry->probe.id());
    return found;
  }

 protected:
  [[nodiscard]] bool has(Fault fault) const { return fault_ == fault; }

  [[nodiscard]] std::shared_ptr<Entry> named(ModuleId module, const std::string& name) const {
    const Chain& chain = modules_[module].chain;
    const auto found = std::ranges::find(chain, name, &Entry::name);
    return found == chain.end() ? nullptr : *found;
  }

  /// Returns the module and its descendants. With `repeats`, a shared module comes more than once.
  [[nodiscard]] std::vector<ModuleId> walk(ModuleId top, bool recurse, bool repeats = false,
                                           std::size_t level = 0) const {
    std::vector<ModuleId> found{top};
    if (!recurse || (has(Fault::walk_depth_bounded) && level == 16)) return found;
    const auto& children = layers_[top].children();
    // Only the lifecycle registry has shared modules, and only it pays for the search.
    repeats = repeats || fault_ < Fault::none_in_lifecycle;
    for (std::size_t i = 0; i < children.size() && !(has(Fault::walk_width_bounded) && i == 32);
         ++i) {
      for (const ModuleId below : walk(children[i], true, repeats, level + 1)) {
        if (repeats || std::ranges::count(found, below) == 0) found.push_back(below);
      }
    }
    return found;
  }

  State state(Entry& entry, Feature callback) const {
    if (!entry.context || !entry.probe.has(callback)) return {};
    const std::string key = has(Fault::contexts_share_state) ? "" : *entry.context;
    Uses& uses = *entry.uses;
    if (has(Fault::contexts_evicted) && uses.size() == 8 && !uses.contains(key)) uses.clear();
    return {*entry.context, &uses[key]};
  }

  Fault fault_;
  std::vector<Layer> layers_;
  std::vector<ModuleHooks> modules_;
};

}  // namespace hookproof::seeded
