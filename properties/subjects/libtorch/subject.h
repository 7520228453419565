// The C++ subjects of the autograd profile.
#pragma once

#include <memory>

#include "hookproof/adapter.h"
#include "properties/engine/adapter/statement_subject.h"

namespace c10 {
struct Device;
}

namespace hookproof {

/// hookchain's part of that profile.
Vocabulary hookchain_gradient_vocabulary();
std::unique_ptr<StatementSubject> make_hookchain_gradient_rig(const std::vector<Module>& modules,
                                                 c10::Device device);

/// LibTorch's own Tensor::register_hook.
std::unique_ptr<Library> load_libtorch();
/// A seeded fault: its pack hooks are handed the tensor without its version, so nothing guards it.
std::unique_ptr<Library> load_unguarded_pack();

}  // namespace hookproof
