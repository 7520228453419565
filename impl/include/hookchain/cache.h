// A cache for the blocks of a diffusion transformer.
#pragma once

#include <cstddef>

#include "hookchain/select.h"

namespace hookchain {

struct FirstBlockCacheOptions {
  /// The later blocks run when the first one's residual has changed by more than this share, on
  /// average, since they last ran.
  double threshold = 0.05;
  /// Where the main stream stands in the result of a block that has two.
  std::size_t main_output = 0;
};

/// `cache`: always runs the first block, and if that does much what it did before, adds what the
/// others added then in place of running them. It decides as diffusers' FirstBlockCache does, and
/// also runs the blocks when the shape has changed or they did not all finish last time.
///
/// A block takes the main stream and gives a tensor. Or it takes a second stream next, and gives a
/// tuple of both; such a block must be held in a Hooked or selected by type. Calls need a context,
/// each of which has its own cache, and Tree::reset empties them. Throws std::invalid_argument for
/// fewer than two blocks or a `main_output` above 1, or DuplicateName, and then changes nothing.
Handle first_block_cache(const Selection& blocks, FirstBlockCacheOptions options = {});

}  // namespace hookchain
