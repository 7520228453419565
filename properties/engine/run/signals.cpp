#include "properties/engine/run/signals.h"

#include <algorithm>
#include <bit>
#include <span>

// The linker gives these names to the two ends of the compiler's edge counters.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak, gnu::visibility("hidden")]] extern std::uint8_t __start___sancov_cntrs[];
[[gnu::weak, gnu::visibility("hidden")]] extern std::uint8_t __stop___sancov_cntrs[];
}
// NOLINTEND(bugprone-reserved-identifier)

namespace hookproof {
namespace {

enum class Topic : std::uint8_t {
  sequence,
  count,
  size,
  events,
  state,
  neighbours,
  place,
  inside,
  tag
};

template <class T>
std::size_t number(T value) {
  return static_cast<std::size_t>(value);
}

/// Counts that have the same number of bits give the same signal.
std::size_t scale(std::size_t count) { return number(std::bit_width(count)); }

std::size_t outline(const std::vector<HookSpec>& nearest_first) {
  if (nearest_first.empty()) return 0;
  return nearest_first.front().around == Around::none ? 1 : 2;
}

std::span<std::uint8_t> counters() { return {__start___sancov_cntrs, __stop___sancov_cntrs}; }

}  // namespace

Observer SignalCollector::beside(Observer observer) {
  for (const ActionKind kind : {ActionKind::add, ActionKind::remove, ActionKind::leave,
                                ActionKind::clone, ActionKind::unwind}) {
    observer.kinds.set(number(kind));
  }
  observer.see = [this, other = std::move(observer.see)](const HookAction& action) {
    if (action.kind <= ActionKind::unwind) see(action);
    return other && other(action);
  };
  return observer;
}

void SignalCollector::see(const HookAction& action) {
  const std::size_t kind = number(action.kind);
  const HookSpec& spec = action.spec;
  const auto [older, newer] = action.neighbours();
  emit({number(Topic::neighbours), kind, number(spec.around), spec.state, outline(older),
        outline(newer)});
  emit({number(Topic::place), kind, scale(older.size()),
        std::min(scale(newer.size()), std::size_t{3})});
  const std::size_t inside = action.inside.empty() ? 0 : 1 + number(action.inside.back());
  emit({number(Topic::inside), kind, inside, action.throws, action.removed, spec.global});
}

void SignalCollector::step(const Operation& operation, const Step& actual) {
  const std::size_t kind = operation.action.index();
  follow(kind, actual.outcome);
  emit({number(Topic::size), kind, operation.recursive(), scale(actual.events.size())});
  emit({number(Topic::place), kind, scale(operation.module)});
  std::array<bool, event_kind_names.size() * event_kind_names.size()> pairs{};
  std::size_t before = number(EventKind::output);
  std::size_t uses = 0;
  for (const Event& event : actual.events) {
    const std::size_t pair =
        std::exchange(before, number(event.kind)) * event_kind_names.size() + number(event.kind);
    if (!std::exchange(pairs[pair], true))
      emit({number(Topic::events), pair, number(actual.outcome)});
    uses = std::max<std::size_t>(uses, event.state.uses);
  }
  if (uses > 0)
    emit({number(Topic::state), scale(uses), scale(counts_[Action(Context{}).index()])});
}

void SignalCollector::line(const Plan& plan, const Step& actual) {
  const std::size_t kind =
      operation_keywords.size() + plan.operation->as<Statement>()->index;  // NOLINT: it has one.
  follow(kind, actual.outcome);
  for (const std::string& tag : plan.tags) emit({number(Topic::tag), kind, digest(tag)});
}

void SignalCollector::follow(std::size_t kind, Outcome outcome) {
  // Only the core operations count three in a row. All kinds would outnumber the other signals.
  const std::size_t first =
      kind < core_actions && earlier_[1] < core_actions ? std::min(earlier_[0], core_actions) : 0;
  emit({number(Topic::sequence), first, earlier_[1], kind, number(outcome)});
  earlier_ = {earlier_[1], kind};
  if (std::has_single_bit(++counts_[kind])) emit({number(Topic::count), kind, counts_[kind]});
}

void SignalCollector::emit(std::initializer_list<std::size_t> parts) {
  std::uint64_t hash = 0;
  for (const std::size_t part : parts)
    hash = (std::rotl(hash, 23) + part + 1) * 0x9E3779B97F4A7C15U;
  signals_.push_back(static_cast<Signal>(hash >> 33U));
}

bool has_edge_counters() { return !counters().empty(); }

// Under a sanitizer, the checks would cost more than the program's run.
[[gnu::no_sanitize("address", "undefined")]] void take_code_signals(Traced* traced,
                                                                    Signals& signals) {
  std::uint8_t* const first = counters().data();
  for (std::size_t edge = 0, size = counters().size(); edge < size; ++edge) {
    if (first[edge] == 0) continue;
    signals.push_back(code_bit | static_cast<Signal>(8 * edge + scale(first[edge]) - 1));
    first[edge] = 0;
  }
  if (traced) {
    for (const Signal way : traced->take_trace()) signals.push_back(code_bit | way);
  }
  std::sort(signals.begin(), signals.end());
  signals.erase(std::unique(signals.begin(), signals.end()), signals.end());
}

}  // namespace hookproof
