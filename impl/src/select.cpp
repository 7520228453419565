#include "hookchain/select.h"

#include <fnmatch.h>
#include <torch/nn/modules/container/moduledict.h>
#include <torch/nn/modules/container/modulelist.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "directory.h"
#include "type_name.h"
#include "walk.h"

namespace hookchain {
namespace {

using detail::Visit;
using torch::nn::AnyModule;
using torch::nn::Module;

bool matches(std::string pattern, std::string path) {
  for (std::string* text : {&pattern, &path}) std::replace(text->begin(), text->end(), '.', '/');
  // fnmatch would let `*` match the root's empty path, but it should only match children.
  return path.empty() ? pattern.empty() : fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0;
}

std::vector<Visit> find_matches(Module& root, const detail::Filter& filter) {
  const std::string pattern(filter.pattern.value_or(""));
  std::optional<std::size_t> depth;
  if (filter.pattern) depth = std::ranges::count(pattern, '.') + 1;
  std::vector<Visit> found = detail::named_modules(root, depth);
  if (filter.pattern)
    std::erase_if(found, [&](const Visit& m) { return !matches(pattern, m.path); });
  std::unordered_map<const Module*, int> seen;
  std::erase_if(found,
                [&](const Visit& m) { return !filter.accepts(*m.module) || seen[m.module]++ > 0; });
  if (!found.empty()) return found;
  throw std::invalid_argument("hookchain: the model has no " +
                              (filter.type ? detail::type_name(*filter.type) : "module") +
                              (filter.pattern ? " whose path matches '" + pattern + "'" : ""));
}

/// Returns, for each module, the AnyModules that hold it in the model's Sequentials.
std::unordered_map<const Module*, std::vector<AnyModule*>> find_places(Module& root) {
  std::unordered_map<const Module*, std::vector<AnyModule*>> places;
  for (const Visit& visit : detail::named_modules(root)) {
    auto* sequential = visit.module->as<torch::nn::Sequential>();
    if (!sequential) continue;
    for (AnyModule& child : *sequential) places[child.ptr().get()].push_back(&child);
  }
  return places;
}

/// Whether the module only lists its children, which the user calls.
bool is_container(const Module& module) {
  return typeid(module) == typeid(Module) || module.as<torch::nn::ModuleList>() ||
         module.as<torch::nn::ModuleDict>();
}

/// Returns what to do so that hooks can run on a module outside any Sequential, or "" if they can.
std::string advice_for(const Visit& match, const Registry* hooks) {
  if (!match.parent) return hooks ? "" : "hold the model in a Hooked, and call it through that";
  const std::string parent = detail::type_name(typeid(*match.parent));
  if (is_container(*match.parent))
    return hooks ? "" : "hold it in a Hooked, and call it through that";
  if (parent.starts_with("torch::nn::")) {
    return "LibTorch's " + parent +
           " calls it directly, so hook that whole module, or write a class of your own in its "
           "place";
  }
  if (hooks && detail::Access::has_callers(*hooks)) return "";
  return "change the holder through which " + parent +
         " calls it to a Hooked, in that class's source" +
         (hooks ? ". If it is one already, make it from the plain holder's ptr()" : "");
}

}  // namespace

Selection detail::select(Module& root, const Filter& filter) {
  const std::vector<Visit> found = find_matches(root, filter);
  auto places = find_places(root);
  std::vector<Selection::Item> items;
  std::string unreachable;
  std::string advice;
  for (const Visit& match : found) {
    items.push_back({match.path, registries().find(match.module)});
    const std::string own =
        places.contains(match.module) ? "" : advice_for(match, items.back().hooks.get());
    if (own.empty()) continue;
    if (advice.empty()) advice = ". For '" + match.path + "', " + own;
    unreachable +=
        (unreachable.empty() ? "'" : ", '") + match.path + "' (" + match.module->name() + ")";
  }
  if (!unreachable.empty()) {
    throw std::invalid_argument("hookchain: nothing would run hooks on " + unreachable + advice +
                                ". Or narrow the selection.");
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
  const auto accepts_any = [](const Module&) { return true; };
  return detail::select(root, {pattern, nullptr, accepts_any, detail::intercept_any});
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
