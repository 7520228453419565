#include "model/chain/history.h"

#include <algorithm>
#include <utility>

namespace hookproof {
namespace {

/// Reserves room at the first hook, so that most chains take one allocation.
void add(std::vector<Node*>& found, Node* node) {
  if (found.empty()) found.reserve(16);
  found.push_back(node);
}

}  // namespace

Node& HookHistory::make(Node node) {
  Node& made = nodes_.emplace_back(std::move(node));
  by_id_[side_of(made.module) ? 1 : 0][made.id] = &made;
  present_[side_of(made.module) ? 1 : 0].push_back(&made);
  return made;
}

void HookHistory::compact() {
  for (Node* node : unlinked_) {
    if (node->alive() || node->shortcut) continue;
    node->shortcut = node->older;
    if (!node->destroyed)
      node->removed_before = std::exchange(state_of(node->module).last_removed, node);
  }
  unlinked_.clear();
}

std::vector<Node*> HookHistory::destroy(ModuleId side) {
  std::vector<Node*> left;
  for (Node* node : std::exchange(present_[side ? 1 : 0], {})) {
    node->destroyed = true;
    if (!node->alive()) continue;
    unlink(*node);
    left.push_back(node);
  }
  std::ranges::fill(modules_[side ? 1 : 0], ModuleState{});
  return left;
}

Node* HookHistory::skip_removed(Node*& shortcut) {
  while (shortcut && shortcut->shortcut) shortcut = shortcut->shortcut.value_or(nullptr);
  return shortcut;
}

std::vector<Node*> HookHistory::oldest_first(Node* newest, Time time) {
  std::vector<Node*> found;
  for (Node* node = alive_from(newest, time); node; node = alive_from(node->older, time)) {
    add(found, node);
  }
  std::reverse(found.begin(), found.end());
  return found;
}

std::vector<Node*> HookHistory::all_alive() const {
  std::vector<Node*> found = globals();
  for (const auto& side : modules_) {
    for (const ModuleState& module : side) {
      for (Node* node : oldest_first(module.newest, now_)) found.push_back(node);
    }
  }
  std::ranges::sort(found, {}, &Node::added);
  return found;
}

std::vector<Node*> HookHistory::chain(ModuleId module) const {
  return oldest_first(state_of(module).newest, now_);
}

std::vector<Node*> HookHistory::globals() const { return oldest_first(newest_global_, now_); }

std::vector<Node*> HookHistory::held(ModuleId module, bool second, const std::string* name) const {
  const std::uint32_t wanted = name ? digest(*name) : 0;
  std::vector<Node*> found;
  for (Node* newest : {state_of(module).newest, newest_global_}) {
    for (Node* node = alive_from(newest, now_); node; node = alive_from(node->older, now_)) {
      if (name && (node->name_digest != wanted || node->hook.name != *name)) continue;
      if (node->module == module && node->spec().second == second) add(found, node);
    }
  }
  std::reverse(found.begin(), found.end());
  return found;
}

Node* HookHistory::find(HookId hook, ModuleId module) const {
  Node* best = nullptr;
  for (const ModuleId side : {side_of(module), side_of(module) ^ side_bit}) {
    const auto& ids = by_id_[side ? 1 : 0];
    const auto found = ids.find(hook);
    if (found == ids.end()) continue;
    if (!best || (best->destroyed && found->second->added > best->added)) best = found->second;
  }
  return best;
}

}  // namespace hookproof
