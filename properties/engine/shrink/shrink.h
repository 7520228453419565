// The one shrinker, for programs from any source.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "model/program/program.h"

namespace hookproof {

/// A smallest program, as far as it can find, for which `fails` still holds. It must hold for
/// `program`. It shrinks operations, pairs of them, flags, names and the module tree, and tends to
/// bring different programs with one cause to the same result.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

/// Offers halves, then quarters and so on down to single items, from the back. `offer` may remove
/// the run [first, end) that it is given.
template <class Size, class Offer>
void for_each_run(Size size, Offer offer) {
  for (std::size_t run = (size() + 1) / 2; run > 0; run = run == 1 ? 0 : (run + 1) / 2) {
    for (std::size_t end = size(); end > 0; end -= std::min(run, end)) {
      offer(end - std::min(run, end), end);
    }
  }
}

}  // namespace hookproof
