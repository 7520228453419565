// Subjects that must fail, so that a campaign whose set-up is broken cannot look clean.
#pragma once

#include <cstdint>
#include <memory>

#include "hookproof/adapter.h"

namespace hookproof::seeded {

/// `three_faults` has a crash, a hang and a mismatch. `glutton` allocates memory without limit.
enum class Canary : std::uint8_t { three_faults, glutton };

std::unique_ptr<Library> load(Canary canary);

}  // namespace hookproof::seeded
