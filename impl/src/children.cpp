#include "children.h"

#include <unordered_set>

#include "module_access.h"

namespace hookchain::detail {

std::size_t child_count(const torch::nn::Module& module) { return Tables::children(module).size(); }

const torch::nn::Module* child_at(const torch::nn::Module& module, std::size_t index) {
  return Tables::children(module)[index].value().get();
}

std::vector<std::pair<std::string, const torch::nn::Module*>> named_modules(
    const torch::nn::Module& root) {
  std::vector<std::pair<std::string, const torch::nn::Module*>> found;
  std::unordered_set<const torch::nn::Module*> seen;
  const auto visit = [&](const auto& self, const std::string& path,
                         const torch::nn::Module* module) -> void {
    if (!module || !seen.insert(module).second) return;
    found.emplace_back(path, module);
    for (const auto& child : Tables::children(*module)) {
      self(self, path.empty() ? child.key() : path + "." + child.key(), child.value().get());
    }
  };
  visit(visit, "", &root);
  return found;
}

}  // namespace hookchain::detail
