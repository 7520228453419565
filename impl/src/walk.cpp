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
  std::vector<std::shared_ptr<Registry>> found;
  // Most modules are leaves with no hooks, which cost less to visit twice than to remember.
  std::unordered_set<const Module*> seen;
  const auto visit = [&](const auto& self, const Module& module) -> void {
    const auto children = module.children();
    const auto hooks = registries().find(&module);
    const bool has_hooks = hooks && !hooks->empty();
    if ((has_hooks || !children.empty()) && !seen.insert(&module).second) return;
    if (has_hooks) found.push_back(hooks);
    for (const auto& child : children) {
      if (child) self(self, *child);
    }
  };
  visit(visit, root);
  return found;
}

}  // namespace hookchain::detail
