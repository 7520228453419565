// The hookproof command. The native binary and the Python host each run it with their own subjects.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookproof/adapter.h"

namespace hookproof {

struct LineReproducer;
struct Reproducer;

struct CatalogueEntry {
  std::string name;
  std::string summary;
  /// Throws EnvironmentError.
  std::function<std::unique_ptr<Library>()> load;
  /// Listed only by `subjects --all`.
  bool hidden = false;
  /// Folders of known bugs: of its first registry, of its second, and of the two together. Any may
  /// be empty or left off.
  std::vector<std::string> known{};
  /// Spells a reproducer in the library's terms. Unset if nobody has taught it that.
  std::function<std::string(const Reproducer&)> spell{};
  std::function<std::string(const LineReproducer&)> spell_lines{};
  /// May replace this process with a build that is better for a campaign.
  std::function<void()> before_campaign{};
};

struct Catalogue {
  std::vector<CatalogueEntry> subjects;
  /// The subject when none is named. If empty, one has to be.
  std::string default_subject{};
  /// If set, makes an entry for a name that is not listed, if it has the right form.
  std::function<std::optional<CatalogueEntry>(const std::string&)> resolve{};
  /// If set, replaces this process with the host of the other subjects, for these arguments.
  /// Throws EnvironmentError if it cannot.
  std::function<void(const std::vector<std::string>&)> hand_over{};
};

/// `arguments` are without the program's name. Gives the exit status, and never throws.
int run_command(const std::vector<std::string>& arguments, const Catalogue& catalogue);

}  // namespace hookproof
