// A campaign on many architectures has a whole campaign for each of them in its folder, and beside
// that the result of its latest turn.
#pragma once

#include "fuzz/folder/folder.h"

namespace hookproof {

struct Member {
  Member(const Folder& sweep, std::string subject);

  std::string name;
  Folder folder;
  /// This is not a stored format. A result that cannot be read only costs another turn.
  std::string result = std::filesystem::path(folder.top) / "result.json";

  /// Keeps the result only for its findings, which count until the next turn has replayed them.
  void outdate() const;
  /// Outdates a result whose check has failed, or one of whose findings has been deleted.
  void outdate_if_in_doubt() const;
  /// Returns how much a turn is worth. It is infinite for an architecture that has no result, and
  /// negative for one that cannot be searched.
  [[nodiscard]] double priority() const;
};

/// Adds a row for each architecture, and their findings in groups.
void add_results_of_members(Report& report, const Folder& sweep,
                            const std::vector<std::string>& names, const Upstream& upstream);

}  // namespace hookproof
