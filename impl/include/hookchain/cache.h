// A cache for the blocks of a diffusion transformer.
#pragma once

#include <cstddef>

#include "hookchain/select.h"

namespace hookchain {

struct FirstBlockCacheOptions {
  /// The later blocks run if the first block's residual (its output minus its input) has changed by
  /// more than this fraction of its mean magnitude since they last ran.
  double threshold = 0.05;
  /// The index of the main stream in the result of a block that returns two streams.
  std::size_t main_output = 0;
};

/// Adds a hook named `cache` to each block. The first block always runs. If its residual has barely
/// changed, the later blocks are skipped and their cached contribution is added instead. The test
/// is that of diffusers' FirstBlockCache, except that the blocks also run if the shape, type or
/// device has changed, if a parameter or buffer was changed between calls, or if they did not all
/// finish last time. No gradient flows through what is cached. The blocks may be on several
/// devices.
///
/// A block takes the main stream and returns a tensor, or takes the main and a second stream and
/// returns a tuple of both. A two-stream block must be held in a Hooked or selected by type. Calls
/// need a context. Each context has its own cache, and Tree::reset empties them all.
///
/// Throws DuplicateName, or std::invalid_argument if there are fewer than two blocks or
/// `main_output` is above 1. After an exception no hook has been added.
Handle first_block_cache(const Selection& blocks, FirstBlockCacheOptions options = {});

}  // namespace hookchain
