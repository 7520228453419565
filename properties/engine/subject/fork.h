// Runs work in a fork, so that a crash or a started device leaves this process as it was.
#pragma once

#include <functional>
#include <string>

namespace hookproof {

struct ForkResult {
  /// The exit status, or minus the number of the signal that ended the fork.
  int status = 0;
  /// What it wrote to standard output and standard error.
  std::string output;
};

/// `work` returns the exit status, and must not throw. The fork ends if this process does.
ForkResult run_in_fork(const std::function<int()>& work);

}  // namespace hookproof
