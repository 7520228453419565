// Seeded faults that need LibTorch: mistakes with streams and tied weights in a small offloader of
// our own, and a pack hook that can modify its input undetected.
#pragma once

#include "properties/engine/subject/catalogue.h"

namespace hookproof {

void register_seeded_on_torch(std::vector<CatalogueEntry>& subjects);

}  // namespace hookproof
