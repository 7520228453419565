// hookchain's stock hooks, as the toggles of its networks.
#pragma once

#include <vector>

#include "hookchain/select.h"
#include "properties/subjects/hookchain/models.h"
#include "properties/subjects/network/networks.h"

namespace hookproof {

using Toggles = std::vector<std::pair<std::string, Toggle<Model>>>;

void add_hookchain_networks(NetworkList& networks);

/// Returns the root and its children.
hookchain::Selection all_parts(const Model& model);
Disable removing(const hookchain::Handle& hooks);

/// A toggle from a function that adds hooks.
template <class Add>
Toggle<Model> hooking(Add add, ToggleOptions options = {}) {
  return {[add](Model& model, c10::Device device) { return removing(add(model, device)); },
          std::move(options)};
}

}  // namespace hookproof
