#include "lease.h"

#include <c10/util/Exception.h>

namespace hookchain::detail {

Lease::~Lease() {
  while (!undos_.empty()) {
    try {
      undos_.back()();
    } catch (const std::exception& error) {
      // The counts are already updated, so the next lease on this weight will put it right.
      TORCH_WARN("hookchain: a weight could not be put back: ", error.what());
    }
    undos_.pop_back();
  }
}

}  // namespace hookchain::detail
