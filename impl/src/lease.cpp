#include "lease.h"

#include <c10/util/Exception.h>

namespace hookchain::detail {

Lease::~Lease() {
  while (!undos_.empty()) {
    try {
      end();
    } catch (const std::exception& error) {
      TORCH_WARN("hookchain: a weight could not be put back: ", error.what());
    }
  }
}

void Lease::end() {
  while (!undos_.empty()) {
    const std::function<void()> undo = std::move(undos_.back());
    undos_.pop_back();
    undo();
  }
}

}  // namespace hookchain::detail
