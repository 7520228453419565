#pragma once

#include <memory>

#include "hookproof/adapter.h"

namespace hookproof {

/// hookchain on real LibTorch modules.
std::unique_ptr<Library> load_hookchain();

}  // namespace hookproof
