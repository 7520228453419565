// How the network oracle names the law that a difference breaks, and puts it into words.
#include <algorithm>

#include "model/oracles/network.h"

namespace hookproof {
namespace {

/// What a subject gives as the expected side of a tensor that differs.
constexpr std::string_view the_twins = "the twin's";

Law law_of_result(std::string_view kind, const std::vector<const ToggleInfo*>& on) {
  if (on.empty()) return Law::restore;
  if (kind == "gradient" || kind == "trainable" || kind == "update") return Law::grad;
  return on.size() == 1 || std::ranges::any_of(on, &ToggleInfo::moves) ? Law::ready : Law::isolate;
}

/// Some observations need no twin, and their value is a whole sentence.
std::optional<Law> law_of_own_kind(std::string_view kind) {
  if (kind.starts_with("more-") || kind.starts_with("resident-") || kind == "kept-hook")
    return Law::release;
  if (kind == "effect") return Law::effect;
  if (kind == "lost") return Law::isolate;
  if (kind == "race") return Law::ready;
  if (kind == "gradient-hook") return Law::once;
  if (kind == "step") return Law::grad;
  if (kind == "ranks") return Law::parity;
  return std::nullopt;
}

std::string phrase_for(const Failure& failure) {
  const auto [due, seen] = failure.wrong_observation();
  const std::string kind(failure.wrong_kind());
  if (!seen) return failure.describe_difference();
  const std::string was = " was " + seen->value;
  if (law_of_own_kind(kind) || kind == "earlier-output") return seen->value;
  if (kind == "update") return "after the step, the value " + seen->about + was;
  if (kind == "copied") return "the copy " + seen->about + was;
  if (kind == "saved" || kind == "read") return "what was " + kind + " " + seen->about + was;
  if (!due) return failure.topic() + was;
  const std::string but = ", but the twin's is " + due->value;
  if (kind == "process")
    return "the process's " + seen->about.substr(3) + was + ", and with the twin " + due->value;
  if (kind == "keys") return "the key " + seen->about.substr(3) + " of a checkpoint" + was + but;
  if (kind == "hooks")
    return failure.topic() + " were " + seen->value + " instead of " + due->value;
  if (kind == "tie") return seen->about.substr(3) + was + but;
  return due->value == the_twins ? failure.topic() + was : failure.describe_difference();
}

}  // namespace

void NetworkOracle::explain(Failure& failure) const {
  const auto [due, seen] = failure.wrong_observation();
  const std::string_view kind = failure.wrong_kind();
  if (kind == probes_kind) return explain_probes(*due, *seen, failure);
  if (failure.actual.outcome == Outcome::refused) {
    const std::string& reason = failure.actual.message;
    failure.law = Law::safe;
    failure.phrase =
        "the line must go through, and was refused with " + reason.substr(0, reason.find('\n'));
    return;
  }
  failure.phrase = phrase_for(failure);
  if (const auto law = law_of_own_kind(kind)) {
    failure.law = *law;
  } else if (side_.was_refused) {
    failure.law = Law::atomic;
  } else if (side_.states.contains("after:raise")) {
    failure.law = Law::balance;
  } else if (spare_ || side_.states.contains("after:overlap")) {
    failure.law = Law::isolate;
  } else {
    failure.law = law_of_result(kind, toggles_on());
  }
}

}  // namespace hookproof
