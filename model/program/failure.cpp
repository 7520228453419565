#include "model/program/failure.h"

#include <algorithm>

namespace hookproof {
namespace {

bool is_leftover(std::string_view kind) {
  constexpr auto kinds = std::to_array<std::string_view>(
      {"tie", "device", "type", "requires_grad", "mode", "hooks", "kept-hook", "leak"});
  return std::ranges::count(kinds, kind) > 0 || kind.starts_with("more-") ||
         kind.starts_with("resident-");
}

}  // namespace

Severity Failure::severity() const {
  if (!wrong_kind().empty())
    return is_leftover(wrong_kind()) ? Severity::leftover : Severity::wrong;
  if (symptom == Symptom::abnormal_end || actual.outcome == Outcome::refused)
    return Severity::raises;
  const bool is_left = law == Law::release || symptom == Symptom::drifted;
  return is_left ? Severity::leftover : Severity::wrong;
}

const Observation* counterpart(const Observation& observation, const Observations& others) {
  const auto found = std::ranges::find_if(others, [&](const Observation& other) {
    return other.kind == observation.kind && other.about == observation.about;
  });
  return found == others.end() ? nullptr : &*found;
}

std::pair<const Observation*, const Observation*> Failure::wrong_observation() const {
  const Observation* first = nullptr;
  for (const Observation& seen : actual.observations) {
    const Observation* due = counterpart(seen, expected.observations);
    if (due && *due == seen) continue;
    // A `verify` that fails beside a leftover has probably noticed just that.
    if (!is_leftover(seen.kind) && !(first && seen.kind == "effect")) return {due, &seen};
    if (!first) first = &seen;
  }
  if (first) return {counterpart(*first, expected.observations), first};
  if (expected.outcome != actual.outcome) return {};
  for (const Observation& due : expected.observations) {
    if (!counterpart(due, actual.observations)) return {&due, nullptr};
  }
  return {};
}

std::string_view Failure::wrong_kind() const {
  const auto [due, seen] = wrong_observation();
  const Observation* either = seen ? seen : due;
  return either ? std::string_view(either->kind) : "";
}

std::string Failure::topic() const {
  const auto [due, seen] = wrong_observation();
  const Observation* either = seen ? seen : due;
  return either ? "the " + either->kind + (either->about.empty() ? "" : " " + either->about) : "";
}

std::string Failure::describe_difference() const {
  const auto [due, seen] = wrong_observation();
  if (!due && !seen) {
    if (actual.outcome == Outcome::refused) return "the line was refused";
    return actual.outcome == Outcome::failed
               ? "the program's exception came from where none was due"
               : "the line went through, and should not have";
  }
  if (!seen) return topic() + " is missing";
  if (!due) return topic() + " was " + seen->value + ", where there should be none";
  return topic() + " was " + seen->value + " instead of " + due->value;
}

}  // namespace hookproof
