#include "hookchain/select.h"

#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "children.h"
#include "directory.h"
#include "module_access.h"
#include "type_name.h"

namespace hookchain {
namespace {

using torch::nn::AnyModule;
using torch::nn::Module;

bool matches(std::string pattern, std::string path) {
  for (std::string* text : {&pattern, &path}) std::replace(text->begin(), text->end(), '.', '/');
  // fnmatch would let `*` match the root's empty path, but it should only match children.
  return path.empty() ? pattern.empty() : fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0;
}

struct Match {
  std::string path;
  const Module* module;
};

/// Follows every path, so that a shared module is found under any of them.
void find_matches(const detail::Filter& filter, const std::string& path, const Module& module,
                  std::size_t levels_left, std::vector<Match>& found) {
  if (matches(std::string(filter.pattern.value_or("")), path)) found.push_back({path, &module});
  if (levels_left == 0) return;
  for (const auto& child : detail::Tables::children(module)) {
    if (!child.value()) continue;
    find_matches(filter, path.empty() ? child.key() : path + "." + child.key(), *child.value(),
                 levels_left - 1, found);
  }
}

std::vector<Match> find_matches(const Module& root, const detail::Filter& filter) {
  std::vector<Match> found;
  if (filter.pattern) {
    const auto dots = std::count(filter.pattern->begin(), filter.pattern->end(), '.');
    find_matches(filter, "", root, static_cast<std::size_t>(dots) + 1, found);
  } else {
    for (auto& [path, module] : detail::named_modules(root)) found.push_back({path, module});
  }
  std::unordered_map<const Module*, int> seen;
  std::erase_if(found,
                [&](const Match& m) { return !filter.accepts(*m.module) || seen[m.module]++ > 0; });
  if (!found.empty()) return found;
  throw std::invalid_argument(
      "hookchain: the model has no " + (filter.type ? detail::type_name(*filter.type) : "module") +
      (filter.pattern ? " whose path matches '" + std::string(*filter.pattern) + "'" : ""));
}

/// Returns, for each module, the AnyModules that hold it in the model's Sequentials.
std::unordered_map<const Module*, std::vector<AnyModule*>> find_places(Module& root) {
  std::unordered_map<const Module*, std::vector<AnyModule*>> places;
  for (const auto& [path, module] : detail::named_modules(root)) {
    // The const_cast is safe, because the root is not const.
    auto* sequential = dynamic_cast<torch::nn::SequentialImpl*>(const_cast<Module*>(module));
    if (!sequential) continue;
    for (AnyModule& child : *sequential) places[child.ptr().get()].push_back(&child);
  }
  return places;
}

}  // namespace

Selection detail::select(Module& root, const Filter& filter) {
  const std::vector<Match> found = find_matches(root, filter);
  auto places = find_places(root);
  std::vector<Selection::Item> items;
  std::string unreachable;
  for (const auto& [path, module] : found) {
    items.push_back({path, Directory::instance().find(module)});
    if (items.back().hooks || places.contains(module)) continue;
    unreachable += (unreachable.empty() ? "'" : ", '") + path + "' (" + module->name() + ")";
  }
  if (!unreachable.empty()) {
    throw std::invalid_argument("hookchain: nothing would run hooks on " + unreachable +
                                "; hold each in a Hooked, or narrow the selection");
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (AnyModule* place : places[found[i].module]) {
      filter.intercept(*place);
      items[i].hooks = Access::of(place->ptr());
    }
  }
  return Selection(std::move(items));
}

Selection select(Module& root, std::string_view pattern) {
  return detail::select(root, {pattern, nullptr, [](const Module&) { return true; },
                               [](AnyModule& child) { detail::intercept(child); }});
}

Handle Selection::add(std::string_view name, const std::shared_ptr<Hook>& hook) const {
  return add(name, [&](const std::string&) { return hook; });
}

Handle Selection::add(std::string_view name, const Factory& make) const {
  // Checking the names first avoids a needless attach and detach on the other modules.
  for (const Item& item : items_) {
    if (item.hooks->find(name)) throw DuplicateName(std::string(name));
  }
  Handle all;
  try {
    for (const Item& item : items_) all.join(item.hooks->add(name, make(item.path)));
  } catch (...) {
    all.remove();
    throw;
  }
  return all;
}

}  // namespace hookchain
