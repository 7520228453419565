// hookchain on real LibTorch modules.
#pragma once

#include "properties/engine/subject/catalogue.h"

namespace hookproof {

std::unique_ptr<Library> load_hookchain();
void register_hookchain(std::vector<CatalogueEntry>& subjects);

}  // namespace hookproof
