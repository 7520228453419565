// The hookproof command. The native binary and the Python host each run it with their own subjects.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "properties/command/options.h"

namespace hookproof {

class Invocation;
struct Report;
struct SearchResult;
/// Runs the shards of an exhaustive search on a cluster.
using ClusterSearch = std::function<SearchResult(Invocation&)>;

/// Has a cluster check those architectures, and save their results in the folder. `tick` is called
/// again and again meanwhile.
using ClusterSweep =
    std::function<void(const Invocation&, const std::vector<std::string>& names,
                       const std::string& folder, const std::function<void()>& tick)>;

/// Everything that has been registered with the command.
struct Catalogue {
  std::vector<CatalogueEntry> subjects;
  /// The subject to use when none is named. If this is empty, the user must name one.
  std::string default_subject{};
  /// If set, makes an entry for a name that is not listed, provided that it has the right form.
  std::function<std::optional<CatalogueEntry>(const std::string&)> resolve{};
  /// If set, replaces this process with the host of the other subjects, and passes on these
  /// arguments. Throws EnvironmentError if it cannot.
  std::function<void(const std::vector<std::string>&)> hand_over{};
  /// register_campaigns() in fuzz/ fills in the rest.
  std::vector<Verb> more_verbs{};
  ClusterSearch search_on_cluster{};
  ClusterSweep sweep_on_cluster{};
  std::function<std::string(const Report&)> page_for{};
};

/// `arguments` excludes the program's name. Returns the exit status, and never throws.
int run_command(const std::vector<std::string>& arguments, const Catalogue& catalogue);

}  // namespace hookproof
