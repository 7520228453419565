// A libFuzzer target for programs links target.cpp, and defines this.
#pragma once

#include <memory>

#include "hookproof/adapter.h"

namespace hookproof {

std::unique_ptr<Library> fuzzed_library();

}  // namespace hookproof
