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
  /// Null for the root.
  const Module* parent = nullptr;
};

/// Follows every path, so that a shared module is found under any of them.
void find_matches(const detail::Filter& filter, const Match& here, std::size_t levels_left,
                  std::vector<Match>& found) {
  if (matches(std::string(filter.pattern.value_or("")), here.path)) found.push_back(here);
  if (levels_left == 0) return;
  for (const auto& child : detail::Tables::children(*here.module)) {
    if (!child.value()) continue;
    const std::string path = here.path.empty() ? child.key() : here.path + "." + child.key();
    find_matches(filter, {path, child.value().get(), here.module}, levels_left - 1, found);
  }
}

std::vector<Match> find_matches(const Module& root, const detail::Filter& filter) {
  std::vector<Match> found;
  if (filter.pattern) {
    const auto dots = std::count(filter.pattern->begin(), filter.pattern->end(), '.');
    find_matches(filter, {"", &root}, static_cast<std::size_t>(dots) + 1, found);
  } else {
    std::unordered_map<std::string, const Module*> by_path;
    for (auto& [path, module] : detail::named_modules(root)) {
      const std::size_t dot = path.rfind('.');
      found.push_back({path, module, by_path[dot == std::string::npos ? "" : path.substr(0, dot)]});
      by_path[path] = module;
    }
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

/// Whether the module is one of LibTorch's own that calls its children itself, as a transformer
/// layer does. The user calls the children of a ModuleList or a ModuleDict.
bool is_sealed(const Module& module) {
  const std::string type = detail::type_name(typeid(module));
  return type.starts_with("torch::nn::") && type != "torch::nn::Module" &&
         !type.starts_with("torch::nn::ModuleList") && !type.starts_with("torch::nn::ModuleDict");
}

/// Whether each Hooked holder was made outside the parent, from one of the parent's plain members.
/// The parent's size is not known, so this takes what lies shortly after its start for a member.
bool is_only_wrapped(const Registry& hooks, const Module& parent) {
  constexpr std::uintptr_t usual_size = 4096;
  const void* whole = dynamic_cast<const void*>(&parent);
  const auto start = reinterpret_cast<std::uintptr_t>(whole);
  const auto is_member = [&](const void* address) {
    return reinterpret_cast<std::uintptr_t>(address) - start < usual_size;
  };
  return std::ranges::all_of(detail::Access::origins(hooks), [&](const detail::Origin& origin) {
    return is_member(origin.plain) && !is_member(origin.holder);
  });
}

/// Returns what to do so that hooks can run on a module outside any Sequential, or "" if they can.
std::string advice_for(const Match& match, const Registry* hooks) {
  if (!match.parent) return hooks ? "" : "hold the model in a Hooked, and call it through that";
  const std::string parent = detail::type_name(typeid(*match.parent));
  if (is_sealed(*match.parent)) {
    return "LibTorch's " + parent +
           " calls it directly, so hook that whole module, or write a class of your own in its "
           "place";
  }
  if (hooks && !is_only_wrapped(*hooks, *match.parent)) return "";
  return "change the holder through which " + parent +
         " calls it to a Hooked, in that class's source";
}

}  // namespace

Selection detail::select(Module& root, const Filter& filter) {
  const std::vector<Match> found = find_matches(root, filter);
  auto places = find_places(root);
  std::vector<Selection::Item> items;
  std::string unreachable;
  std::string advice;
  for (const Match& match : found) {
    items.push_back({match.path, Directory::instance().find(match.module)});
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
