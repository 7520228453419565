// LibTorch's own gradient hooks.
#pragma once

#include "properties/engine/subject/catalogue.h"

namespace hookproof {

void register_libtorch(std::vector<CatalogueEntry>& subjects);

}  // namespace hookproof
