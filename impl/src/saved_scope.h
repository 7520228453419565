// The scopes that SavedTensorScope and the weights' hooks open.
#pragma once

#include "hookchain/saved.h"
#include "lease.h"

namespace hookchain::detail {

/// Like a SavedTensorScope, for only some tensors. `pack` gets each tensor as it is, not detached,
/// and leaves it to the scopes further out by returning an empty function.
Lease pack_some(Pack pack);

}  // namespace hookchain::detail
