// Recognises the libraries' known causes on a user's own network. Such a network cannot replay
// their witnesses, so a shrunk finding is matched against their `anywhere:` comments.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "properties/engine/search/known.h"

namespace hookproof {

struct UpstreamCause {
  std::string name;
  /// The witness that describes it.
  std::string file;
  /// The address of its report, or an empty text if there is none.
  std::string thread{};
  std::string workaround{};
  /// If a trigger names a kind of observation, the failure must be of that kind.
  std::vector<Trigger> triggers{};
  /// A finding that needs more toggles than this has a further cause.
  std::size_t toggles = 0;
  bool is_accepted = false;

  /// Whether it can show on any model, since none of its triggers names a model's class.
  [[nodiscard]] bool is_general() const;
  /// Returns the triggers that concern only what one line observes, as excuses.
  [[nodiscard]] std::vector<Trigger> excuses() const;
};

class Upstream {
 public:
  Upstream() = default;
  /// Leaves out the causes that the installed releases have fixed. `accepted` has causes' names, or
  /// `all`. Throws std::invalid_argument for any other word, or for a bad `anywhere:` comment.
  Upstream(const std::vector<Witness>& witnesses, const Versions& installed,
           const std::vector<std::string>& accepted);

  /// These two return null if there is no such cause.
  [[nodiscard]] const UpstreamCause* named(const std::string& name) const;
  [[nodiscard]] const UpstreamCause* cause_of(const Finding& shrunk, const Rules& rules) const;
  /// Returns the excuses of each accepted cause that is general.
  [[nodiscard]] std::map<std::string, std::vector<Trigger>> general_excuses() const;

 private:
  std::vector<UpstreamCause> causes_;
};

}  // namespace hookproof
