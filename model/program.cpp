#include "model/program.h"

namespace hookproof {
namespace {

template <class Op>
auto* hook_name_in(Op& operation) {
  auto* add = std::get_if<Add>(&operation.action);
  auto* remove = std::get_if<Remove>(&operation.action);
  if (add) return &add->name;
  return remove ? &remove->name : nullptr;
}

template <class Op>
auto* context_name_in(Op& operation) {
  auto* context = std::get_if<Context>(&operation.action);
  return context && context->name ? &*context->name : nullptr;
}

}  // namespace

int Shape::inward_calls() const {
  if (around == Around::skip) return 0;
  return around == Around::twice ? 2 : 1;
}

const std::string* Operation::hook_name() const { return hook_name_in(*this); }
std::string* Operation::hook_name() { return hook_name_in(*this); }
const std::string* Operation::context_name() const { return context_name_in(*this); }
std::string* Operation::context_name() { return context_name_in(*this); }

bool Operation::recursive() const {
  if (const auto* remove = as<Remove>()) return remove->recurse;
  if (const auto* reset = as<Reset>()) return reset->recurse;
  return as<Context>() || as<Call>();
}

ModuleTree::ModuleTree(const std::vector<Module>& modules) : children_(modules.size()) {
  parents_.reserve(modules.size());
  for (ModuleId id = 0; id < modules.size(); ++id) {
    const auto parent = modules[id].parent;
    parents_.push_back(parent);
    if (parent) children_[*parent].push_back(id);
  }
}

std::vector<ModuleId> ModuleTree::scope(ModuleId module, bool recurse) const {
  if (!recurse) return {module};
  std::vector<ModuleId> found;
  for (std::vector<ModuleId> pending{module}; !pending.empty();) {
    found.push_back(pending.back());
    pending.pop_back();
    const auto& below = children_[found.back()];
    pending.insert(pending.end(), below.rbegin(), below.rend());
  }
  return found;
}

bool ModuleTree::contains(ModuleId outer, ModuleId inner) const {
  for (std::optional<ModuleId> at = inner; at; at = parents_[*at]) {
    if (*at == outer) return true;
  }
  return false;
}

std::size_t ModuleTree::depth(ModuleId module) const {
  std::size_t levels = 0;
  for (std::optional<ModuleId> at = module; at; at = parents_[*at]) ++levels;
  return levels;
}

}  // namespace hookproof
