#pragma once

#include <memory>
#include <string>

#include "properties/engine/subject.h"

namespace hookproof {

/// hookchain on real LibTorch modules. `device` is as LibTorch spells it.
std::unique_ptr<Library> load_hookchain(const std::string& device);

}  // namespace hookproof
