// Checks a subject from a test case of any C++ test framework.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hookproof/adapter.h"

namespace hookproof {

struct [[nodiscard]] CheckResult {
  [[nodiscard]] bool passed() const { return status == 0; }

  /// The command's exit status: 1 for a new finding, and 2 or more if the check could not be made.
  int status = 0;
  /// What the command printed.
  std::string report;
};

/// Runs `hookproof check` with these options, such as "--seconds=30". It runs in a fork, so this
/// process must not have used CUDA before.
CheckResult check(const std::string& name, std::unique_ptr<Library> library,
                  const std::vector<std::string>& options = {});

}  // namespace hookproof
