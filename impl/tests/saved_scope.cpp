// A SavedTensorScope that test_saved.py opens inside a Python process.
#include <optional>

#include "hookchain/saved.h"

namespace {

std::optional<hookchain::SavedTensorScope> scope;
int packed = 0;

}  // namespace

extern "C" void enter() {
  scope.emplace([](const at::Tensor& tensor) {
    ++packed;
    return hookchain::save_on_cpu()(tensor);
  });
}
extern "C" void leave() { scope.reset(); }
extern "C" int take_count() { return std::exchange(packed, 0); }
