// The hookproof command. The native binary and the Python host each run it with their own subjects.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "properties/engine/subject.h"

namespace hookproof {

struct CatalogueEntry {
  std::string name;
  std::string summary;
  /// Takes the device. Throws EnvironmentError.
  std::function<std::unique_ptr<Library>(const std::string&)> load;
  /// Listed only by `subjects --all`.
  bool hidden = false;
};

struct Catalogue {
  std::vector<CatalogueEntry> subjects;
  /// If set, replaces this process with the host of the other subjects, for the same arguments.
  /// Throws EnvironmentError if it cannot.
  std::function<void()> hand_over;
};

/// `arguments` are without the program's name. Gives the exit status, and never throws.
int run_command(const std::vector<std::string>& arguments, const Catalogue& catalogue);

}  // namespace hookproof
