// The entry points for a user's own adapter or network in C++.
#include <cstdlib>

#include "fuzz/campaign/verbs.h"
#include "hookproof/check.h"
#include "properties/engine/subject/fork.h"

namespace hookproof {

int run(int argc, const char* const* argv, const std::string& name,
        std::unique_ptr<Library> library) {
  setenv("HOOKPROOF_COMMAND", argv[0], 0);
  const CatalogueEntry entry{name, "this program's registry", [&] { return std::move(library); }};
  Catalogue catalogue{{entry}, name};
  register_campaigns(catalogue);
  return run_command({argv + 1, argv + argc}, catalogue);
}

CheckResult check(const std::string& name, std::unique_ptr<Library> library,
                  const std::vector<std::string>& options) {
  // With no name for the command, the report offers none to replay a finding with.
  std::vector<const char*> words{"", "check"};
  for (const std::string& option : options) words.push_back(option.c_str());
  auto [status, report] = run_in_fork(
      [&] { return run(static_cast<int>(words.size()), words.data(), name, std::move(library)); });
  return {status < 0 ? exit_code::broken : status, std::move(report)};
}

}  // namespace hookproof
