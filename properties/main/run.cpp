// The entry point for a user's own adapter in C++.
#include <cstdlib>

#include "fuzz/campaign/verbs.h"
#include "hookproof/adapter.h"

namespace hookproof {

int run(int argc, const char* const* argv, const std::string& name,
        std::unique_ptr<Library> library) {
  setenv("HOOKPROOF_COMMAND", argv[0], 0);
  const CatalogueEntry entry{name, "this program's registry", [&] { return std::move(library); }};
  Catalogue catalogue{{entry}, name};
  register_campaigns(catalogue);
  return run_command({argv + 1, argv + argc}, catalogue);
}

}  // namespace hookproof
