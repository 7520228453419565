#include "properties/engine/run/run_stats.h"

#include <algorithm>
#include <numeric>

#include "model/oracles/probes.h"

namespace hookproof {
namespace {

template <std::size_t Size>
void add_each(std::array<std::size_t, Size>& to, const std::array<std::size_t, Size>& from) {
  for (std::size_t i = 0; i < Size; ++i) to[i] += from[i];
}

}  // namespace

void RunStats::count(const Program& program, const Reference& reference, const Operation& operation,
                     const Step& actual) {
  ++operations[operation.action.index()];
  if (actual.outcome == Outcome::refused) ++refusals;
  for (const Event& event : actual.events) {
    ++events[static_cast<std::size_t>(event.kind)];
    if (reference.has_second_registry() && event.hook != no_hook) {
      const Operation* add = program.find(event.hook);
      if (add && add->second()) ++second_events[static_cast<std::size_t>(event.kind)];
    }
    if (event.state.uses > 0) ++state_uses;
    const ModuleId module = without_side(event.module);
    if (event.kind == EventKind::forward && module < program.modules.size()) {
      ++forwards[static_cast<std::size_t>(program.modules[module].kind)];
    }
  }
  for (const Injection& injection : reference.plan().injections) {
    ++(injection.kind == Injection::Kind::reaction ? reactions : exceptions);
  }
  if (reference.plan().unspecified()) ++unspecified;
  if (operation.as<Call>()) scopes += operation.nested.size();
  if (operation.as<Add>()) {
    longest_chain = std::max(longest_chain,
                             reference.history().chain(operation.module | reference.side()).size());
    deepest_module = std::max(deepest_module, reference.tree().depth(operation.module));
  }
  ++longest_program;
}

void RunStats::count(const Statement& statement, const Step& actual, const NetworkInfo* network) {
  ++statements.at(statement.index);
  if (actual.outcome == Outcome::refused) ++refused_statements;
  observations += actual.observations.size();
  ++longest_program;
  if (!network) return;
  probed_blocks += static_cast<std::size_t>(
      std::ranges::count(actual.observations, probes_kind, &Observation::kind));
  const bool is_refused = actual.outcome == Outcome::refused;
  if (statement.is(NetworkLine::clone) && is_refused) ++refused_clones;
  if (statement.is(NetworkLine::enable) && is_refused) ++refused_enables;
  if (statement.is(NetworkLine::enable) && !is_refused)
    toggles.set(network->index_of(*network->toggle(statement["toggle"])));
}

void RunStats::merge(const RunStats& other) {
  add_each(operations, other.operations);
  add_each(statements, other.statements);
  add_each(events, other.events);
  add_each(second_events, other.second_events);
  add_each(forwards, other.forwards);
  toggles |= other.toggles;
  for (const auto& [name, count] : run_counters) {
    this->*count = name.starts_with("largest/") ? std::max(this->*count, other.*count)
                                                : this->*count + other.*count;
  }
}

std::size_t RunStats::total_operations() const {
  return std::accumulate(operations.begin(), operations.end(), std::size_t{0}) +
         std::accumulate(statements.begin(), statements.end(), std::size_t{0});
}

}  // namespace hookproof
