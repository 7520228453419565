#include "model/chain/laws.h"

#include <algorithm>
#include <functional>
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

using Result = std::optional<Failure>;

/// Says which callback or forward an event is, whatever values it saw.
std::pair<EventKind, std::uint32_t> identity(const Event& event) {
  return {event.kind, event.hook == no_hook ? event.module : event.hook};
}

bool is_attachment(const Event& event) {
  return event.kind == EventKind::attach || event.kind == EventKind::detach;
}

const Node* node_of(const Evidence& e, const Event& event) {
  return event.hook == no_hook ? nullptr : e.reference.history().find(event.hook, event.module);
}

bool is_expected(const Evidence& e, const Event& event) {
  return std::ranges::find(e.expected.events, identity(event), identity) != e.expected.events.end();
}

/// A call that goes wrong with no hook in its scope breaks `restore`, whatever the symptom.
Law unless_unhooked(const Evidence& e, Law law) {
  if (!e.operation || !e.operation->as<Call>()) return law;
  const HookHistory& history = e.reference.history();
  const auto scope = e.reference.tree().scope(e.operation->module);
  const auto has_hook = [&](ModuleId id) { return history.newest(id | e.reference.side()); };
  const bool edited = history.now() != e.reference.step_began();
  const bool hooked = !history.globals().empty() || std::ranges::any_of(scope, has_hook);
  return hooked || edited ? law : Law::restore;
}

Result check_ending(const Evidence& e) {
  const Outcome actual = e.actual.outcome;
  if (actual == e.expected.outcome) return std::nullopt;
  if (actual > Outcome::failed) return Failure{Law::safe, Symptom::abnormal_end};
  if (e.expected.outcome == Outcome::refused) {
    return Failure{Law::atomic, Symptom::wrongly_accepted};
  }
  if (actual != Outcome::refused) {
    // If the callback that throws never ran, that is the fault.
    auto thrown = e.expected.events;
    while (!thrown.empty() && (thrown.back().kind == EventKind::unwind ||
                               (thrown.size() > 1 && thrown.back().kind == EventKind::detach))) {
      thrown.pop_back();
    }
    const bool ran = std::ranges::mismatch(thrown, e.actual.events).in1 == thrown.end();
    return ran ? Result(Failure{Law::safe, Symptom::exception_lost}) : std::nullopt;
  }
  const std::string* name = e.operation ? e.operation->hook_name() : nullptr;
  const auto& nodes = e.reference.history().nodes();
  const bool lingers = name && std::ranges::any_of(nodes, [&](const Node& node) {
                         return without_side(node.module) == e.operation->module &&
                                node.hook.name == *name && node.removed != never;
                       });
  return Failure{lingers ? Law::gone : Law::safe, Symptom::wrongly_refused};
}

Result check_leaks(const Evidence& e) {
  for (const Event& event : e.actual.events) {
    if (event.kind == EventKind::leak) return Failure{Law::release, Symptom::leaked, event, event};
  }
  return std::nullopt;
}

Result check_sides(const Evidence& e) {
  for (const Event& event : e.actual.events) {
    if (side_of(event.module) != e.reference.side() && event.kind != EventKind::detach) {
      return Failure{Law::isolate, Symptom::wrong_side, event, event};
    }
  }
  return std::nullopt;
}

Result check_standing(const Evidence& e) {
  for (const Event& event : e.actual.events) {
    if (event.hook == no_hook) continue;
    const Node* node = node_of(e, event);
    if ((node && node->alive()) || is_expected(e, event)) continue;
    if (!node || node->added == never) {
      return Failure{Law::atomic, Symptom::refused_hook_ran, event, event};
    }
    if (!is_attachment(event) && node->removed <= e.reference.step_began()) {
      return Failure{node->after_failed_edit ? Law::atomic : Law::gone, Symptom::removed_hook_ran,
                     event, event};
    }
  }
  return std::nullopt;
}

Law law_of_count(const Evidence& e, const Event& event) {
  const Node* node = node_of(e, event);
  if (e.expected.outcome == Outcome::refused || (node && node->after_failed_edit))
    return Law::atomic;
  if (event.kind == EventKind::refused) return Law::atomic;
  if (event.kind == EventKind::caught) return Law::safe;
  if (is_attachment(event) || event.kind == EventKind::unwind) return Law::balance;
  return event.kind == EventKind::reset ? Law::reach : unless_unhooked(e, Law::once);
}

Result check_counts(const Evidence& e) {
  std::map<std::pair<EventKind, std::uint32_t>, std::pair<std::size_t, std::size_t>> counts;
  for (const Event& event : e.expected.events) ++counts[identity(event)].first;
  for (const Event& event : e.actual.events) ++counts[identity(event)].second;
  Result of_module;
  for (const Step* step : {&e.expected, &e.actual}) {
    for (const Event& event : step->events) {
      const auto [due, seen] = counts[identity(event)];
      if (due == seen || event.kind == EventKind::drift) continue;
      if (event.hook == no_hook && of_module) continue;
      Failure found{law_of_count(e, event), Symptom::miscounted, event, event, due, seen};
      // A hook's wrong count can explain a forward's, so the hook's is the one to report.
      if (event.hook != no_hook) return found;
      of_module = found;
    }
  }
  return of_module;
}

/// Returns a failure for the first pair of an expected and an actual event that differ in `part`.
template <class Part>
Result first_pair(const Evidence& e, Law law, Symptom symptom, Part part) {
  auto next = e.expected.events.begin();
  for (const Event& actual : e.actual.events) {
    if (actual.kind == EventKind::drift || next == e.expected.events.end()) continue;
    const Event& expected = *next++;
    if (std::invoke(part, expected) != std::invoke(part, actual)) {
      return Failure{unless_unhooked(e, law), symptom, expected, actual};
    }
  }
  return std::nullopt;
}

Result check_order(const Evidence& e) {
  return first_pair(e, Law::order, Symptom::misordered, identity);
}

Result check_modules(const Evidence& e) {
  return first_pair(e, Law::isolate, Symptom::wrong_module, &Event::module);
}

Result check_states(const Evidence& e) {
  auto failure = first_pair(e, Law::reach, Symptom::wrong_state, &Event::state);
  const Node* node = failure ? node_of(e, failure->expected_event) : nullptr;
  if (failure && node && node->left_scope && failure->expected_event.state == StateSeen{}) {
    failure->law = Law::balance;
  }
  return failure;
}

Result check_values(const Evidence& e) {
  return first_pair(e, Law::order, Symptom::wrong_value, &Event::value);
}

Result check_grad_mode(const Evidence& e) {
  return first_pair(e, Law::grad, Symptom::wrong_grad_mode, &Event::grad);
}

}  // namespace

std::optional<Failure> judge(const Reference& reference, const Operation* operation,
                             const Step& expected, const Step& actual) {
  if (expected.outcome == actual.outcome && expected.events == actual.events) return std::nullopt;
  const Evidence evidence{reference, operation, expected, actual};
  // Causes come before their effects: a lost callback also upsets the order and the values.
  for (const auto check :
       {check_ending, check_leaks, check_sides, check_standing, check_counts, check_order,
        check_modules, check_states, check_values, check_grad_mode}) {
    if (auto failure = check(evidence)) return failure;
  }
  // Every expected event matched, so all that is left is a tensor that differs from the twin's.
  const bool reloads = operation && operation->as<Reload>();
  return Failure{reloads ? Law::restore : unless_unhooked(evidence, Law::ready), Symptom::drifted};
}

}  // namespace hookproof
