#include "walk.h"

#include <torch/nn/module.h>

#include <unordered_set>

#include "directory.h"

namespace hookchain::detail {

using torch::nn::Module;

std::vector<Visit> named_modules(Module& root, std::optional<std::size_t> depth) {
  std::vector<Visit> found;
  std::unordered_set<const Module*> seen;
  const auto visit = [&](const auto& self, const Visit& here, std::size_t level) -> void {
    if (!here.module || (!depth && !seen.insert(here.module).second)) return;
    found.push_back(here);
    if (level == depth) return;
    for (const auto& child : here.module->named_children()) {
      const std::string path = here.path.empty() ? child.key() : here.path + "." + child.key();
      self(self, {path, child.value().get(), here.module}, level + 1);
    }
  };
  visit(visit, {"", &root}, 0);
  return found;
}

std::vector<std::shared_ptr<Registry>> registries_under(const Module& root) {
  std::vector<const Module*> modules;
  // Most modules are leaves, which cost less to list twice than to remember.
  std::unordered_set<const void*> seen;
  const auto visit = [&](const auto& self, const Module& module) -> void {
    modules.push_back(&module);
    const auto children = module.children();
    if (children.empty() || !seen.insert(&module).second) return;
    for (const auto& child : children) {
      if (child) self(self, *child);
    }
  };
  visit(visit, root);
  auto found = Directory::instance().find_each(modules);
  std::erase_if(found,
                [&](auto& hooks) { return hooks->empty() || !seen.insert(hooks.get()).second; });
  return found;
}

}  // namespace hookchain::detail
