// hookchain's stock hooks, as the toggles of its networks.
#pragma once

#include <vector>

#include "hookchain/select.h"
#include "properties/subjects/hookchain/models.h"
#include "properties/subjects/network/networks.h"

namespace hookproof {

using Toggles = std::vector<std::pair<std::string, Toggle<Model>>>;
using Offloader = std::function<hookchain::Handle(const hookchain::Selection&, c10::Device)>;

void add_hookchain_networks(NetworkLibrary& networks);
/// If there is an `offloader`, the toggle `groups` gives it every module, in place of hookchain's.
void add_tree_network(NetworkLibrary& networks, const Offloader& offloader = {});

/// Returns the root and its children.
hookchain::Selection all_parts(const Model& model);
Disable removing(const hookchain::Handle& hooks);
/// A first-block cache over the root's children.
Toggle<Model> caching();
Toggle<Model> skipping(const std::string& path);

/// A toggle from a function that adds hooks.
template <class Add>
Toggle<Model> hooking(const Add& add, ToggleOptions options = {}) {
  return {[add](Model& model, c10::Device device) { return removing(add(model, device)); },
          std::move(options)};
}

}  // namespace hookproof
