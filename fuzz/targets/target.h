// Each libFuzzer target for programs links target.cpp and defines fuzzed_library().
#pragma once

#include <memory>

#include "hookproof/adapter.h"

namespace hookproof {

std::unique_ptr<Library> fuzzed_library();

}  // namespace hookproof
