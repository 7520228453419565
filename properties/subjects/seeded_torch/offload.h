// Mistakes with streams and ties, each seeded into a small offloader of our own. It runs on
// hookchain's registry and an accelerator.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "hookproof/adapter.h"

namespace hookproof::seeded {

enum class OffloadFault : std::uint8_t { none, no_wait, wrong_stream, early_free, double_release };

struct SeededOffloadFault {
  OffloadFault fault;
  std::string_view name;
  std::string_view mistake;
};

/// The first is the control.
std::span<const SeededOffloadFault> offload_faults();
std::unique_ptr<Library> load(OffloadFault fault);

}  // namespace hookproof::seeded
