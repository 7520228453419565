#include "model/laws.h"

#include <algorithm>
#include <map>
#include <utility>

namespace hookproof {
namespace {

struct Evidence {
  const Reference& reference;
  const Operation* operation;
  const Step& expected;
  const Step& actual;
};

using Result = std::optional<Violation>;

/// Which callback or forward an event is, apart from what it saw.
std::pair<EventKind, std::uint32_t> identity(const Event& event) {
  return {event.kind, event.hook == no_hook ? event.module : event.hook};
}

bool is_attachment(const Event& event) {
  return event.kind == EventKind::attach || event.kind == EventKind::detach;
}

/// A call that goes wrong with no hook left in its scope breaks `restore`, whatever the symptom.
Law unless_unhooked(const Evidence& e, Law law) {
  if (!e.operation || !e.operation->as<Call>()) return law;
  const auto scope = e.reference.tree().scope(e.operation->module);
  const bool hooked = std::any_of(scope.begin(), scope.end(),
                                  [&](ModuleId id) { return e.reference.chain_length(id) > 0; });
  return hooked ? law : Law::restore;
}

Result check_outcome(const Evidence& e) {
  if (e.actual.outcome == e.expected.outcome) return std::nullopt;
  if (e.actual.outcome == Outcome::done) return Violation{Law::atomic, Symptom::wrongly_accepted};
  if (e.actual.outcome != Outcome::refused) return Violation{Law::safe, Symptom::abnormal_end};
  const std::string* name = e.operation ? e.operation->hook_name() : nullptr;
  const bool lingers = name && e.reference.has_removed(e.operation->module, *name);
  return Violation{lingers ? Law::gone : Law::safe, Symptom::wrongly_refused};
}

Result check_standing(const Evidence& e) {
  for (const Event& event : e.actual.events) {
    if (event.hook == no_hook) continue;
    const Standing standing = e.reference.standing(event.hook);
    if (standing == Standing::never_added) {
      return Violation{Law::atomic, Symptom::refused_hook_ran, event, event};
    }
    if (standing == Standing::removed && !is_attachment(event)) {
      return Violation{Law::gone, Symptom::removed_hook_ran, event, event};
    }
  }
  return std::nullopt;
}

Law law_of_count(const Evidence& e, const Event& event) {
  if (e.expected.outcome == Outcome::refused) return Law::atomic;
  if (is_attachment(event)) return Law::balance;
  return event.kind == EventKind::reset ? Law::reach : unless_unhooked(e, Law::once);
}

Result check_counts(const Evidence& e) {
  std::map<std::pair<EventKind, std::uint32_t>, std::pair<std::size_t, std::size_t>> counts;
  for (const Event& event : e.expected.events) ++counts[identity(event)].first;
  for (const Event& event : e.actual.events) ++counts[identity(event)].second;
  for (const Step* step : {&e.expected, &e.actual}) {
    for (const Event& event : step->events) {
      const auto [due, seen] = counts[identity(event)];
      if (due == seen || event.kind == EventKind::drift) continue;
      return Violation{law_of_count(e, event), Symptom::miscounted, event, event, due, seen};
    }
  }
  return std::nullopt;
}

/// The first pair of events for which `differ` holds.
template <class Differ>
Result first_pair(const Evidence& e, Law law, Symptom symptom, Differ differ) {
  const std::size_t shared = std::min(e.expected.events.size(), e.actual.events.size());
  for (std::size_t i = 0; i < shared; ++i) {
    const Event& expected = e.expected.events[i];
    const Event& actual = e.actual.events[i];
    if (differ(expected, actual)) {
      return Violation{unless_unhooked(e, law), symptom, expected, actual};
    }
  }
  return std::nullopt;
}

Result check_order(const Evidence& e) {
  return first_pair(e, Law::order, Symptom::misordered,
                    [](const Event& a, const Event& b) { return identity(a) != identity(b); });
}

Result check_modules(const Evidence& e) {
  return first_pair(e, Law::isolate, Symptom::wrong_module,
                    [](const Event& a, const Event& b) { return a.module != b.module; });
}

Result check_states(const Evidence& e) {
  return first_pair(e, Law::reach, Symptom::wrong_state,
                    [](const Event& a, const Event& b) { return a.state != b.state; });
}

Result check_values(const Evidence& e) {
  return first_pair(e, Law::order, Symptom::wrong_value,
                    [](const Event& a, const Event& b) { return a.value != b.value; });
}

}  // namespace

std::optional<Violation> judge(const Reference& reference, const Operation* operation,
                               const Step& expected, const Step& actual) {
  if (expected.outcome == actual.outcome && expected.events == actual.events) return std::nullopt;
  const Evidence evidence{reference, operation, expected, actual};
  // Causes come before their effects: a lost callback also upsets the order and the values.
  for (const auto check : {check_outcome, check_standing, check_counts, check_order, check_modules,
                           check_states, check_values}) {
    if (auto violation = check(evidence)) return violation;
  }
  // Every expected event matched, so all that is left over is a drift.
  return Violation{unless_unhooked(evidence, Law::ready), Symptom::drifted};
}

}  // namespace hookproof
