// The network `tree`, on which stored programs of stock-hook lines run. No search draws it.
#pragma once

#include "properties/subjects/hookchain/networks.h"

namespace hookproof {

using Offloader = std::function<hookchain::Handle(const hookchain::Selection&, c10::Device)>;

/// If there is an `offloader`, the toggle `groups` gives it every module, in place of hookchain's.
void add_tree_network(NetworkList& networks, const Offloader& offloader = {});

}  // namespace hookproof
