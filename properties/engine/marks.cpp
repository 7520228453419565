#include "properties/engine/marks.h"

#include <algorithm>
#include <bit>
#include <span>

// The linker's names for the ends of the compiler's counters, and what the compiler calls with them
// where no sanitizer or libFuzzer is linked.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak, gnu::visibility("hidden")]] extern std::uint8_t __start___sancov_cntrs[];
[[gnu::weak, gnu::visibility("hidden")]] extern std::uint8_t __stop___sancov_cntrs[];
[[gnu::weak]] void __sanitizer_cov_8bit_counters_init(std::uint8_t* /*start*/,
                                                      std::uint8_t* /*stop*/) {}
[[gnu::weak]] void __sanitizer_cov_pcs_init(const void* /*start*/, const void* /*stop*/) {}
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

/// Each doubling is a bucket.
std::size_t scale(std::size_t count) { return number(std::bit_width(count)); }

std::size_t outline(const std::vector<Shape>& nearest_first) {
  if (nearest_first.empty()) return 0;
  return nearest_first.front().around == Around::none ? 1 : 2;
}

std::span<std::uint8_t> counters() { return {__start___sancov_cntrs, __stop___sancov_cntrs}; }

}  // namespace

Observer Marker::beside(Observer observer) {
  for (const Verb verb : {Verb::add, Verb::remove, Verb::leave, Verb::clone, Verb::unwind}) {
    observer.verbs.set(number(verb));
  }
  observer.see = [this, other = std::move(observer.see)](const Moment& moment) {
    if (moment.verb <= Verb::unwind) see(moment);
    return other && other(moment);
  };
  return observer;
}

void Marker::see(const Moment& moment) {
  const std::size_t verb = number(moment.verb);
  const Shape& shape = moment.shape;
  const auto [older, newer] = moment.neighbours();
  mark({number(Topic::neighbours), verb, number(shape.around), shape.state, outline(older),
        outline(newer)});
  mark({number(Topic::place), verb, scale(older.size()),
        std::min(scale(newer.size()), std::size_t{3})});
  const std::size_t inside = moment.inside.empty() ? 0 : 1 + number(moment.inside.back());
  mark({number(Topic::inside), verb, inside, moment.throws, moment.removed, shape.global});
}

void Marker::step(const Operation& operation, const Step& actual) {
  const std::size_t kind = operation.action.index();
  follow(kind, actual.outcome);
  mark({number(Topic::size), kind, operation.recursive(), scale(actual.events.size())});
  mark({number(Topic::place), kind, scale(operation.module)});
  std::array<bool, event_kind_names.size() * event_kind_names.size()> pairs{};
  std::size_t before = number(EventKind::output);
  std::size_t uses = 0;
  for (const Event& event : actual.events) {
    const std::size_t pair =
        std::exchange(before, number(event.kind)) * event_kind_names.size() + number(event.kind);
    if (!std::exchange(pairs[pair], true))
      mark({number(Topic::events), pair, number(actual.outcome)});
    uses = std::max<std::size_t>(uses, event.state.uses);
  }
  if (uses > 0)
    mark({number(Topic::state), scale(uses), scale(counts_[Action(Context{}).index()])});
}

void Marker::line(const Plan& plan, const Step& actual) {
  const std::size_t kind =
      action_names.size() + plan.operation->as<Statement>()->index;  // NOLINT: it has one.
  follow(kind, actual.outcome);
  for (const std::string& tag : plan.tags) mark({number(Topic::tag), kind, digest(tag)});
}

void Marker::follow(std::size_t kind, Outcome outcome) {
  // Three in a row of every kind would outnumber all the other marks.
  const std::size_t first =
      kind < core_actions && earlier_[1] < core_actions ? std::min(earlier_[0], core_actions) : 0;
  mark({number(Topic::sequence), first, earlier_[1], kind, number(outcome)});
  earlier_ = {earlier_[1], kind};
  if (std::has_single_bit(++counts_[kind])) mark({number(Topic::count), kind, counts_[kind]});
}

void Marker::mark(std::initializer_list<std::size_t> parts) {
  std::uint64_t hash = 0;
  for (const std::size_t part : parts)
    hash = (std::rotl(hash, 23) + part + 1) * 0x9E3779B97F4A7C15U;
  marks_.push_back(static_cast<Mark>(hash >> 33U));
}

bool has_edge_counters() { return !counters().empty(); }

// Under a sanitizer, the checks would cost more than the program's run.
[[gnu::no_sanitize("address", "undefined")]] void take_code_marks(Traced* traced, Marks& marks) {
  std::uint8_t* const first = counters().data();
  for (std::size_t edge = 0, size = counters().size(); edge < size; ++edge) {
    if (first[edge] == 0) continue;
    marks.push_back(code_bit | static_cast<Mark>(edge));
    first[edge] = 0;
  }
  if (traced) {
    for (const Mark way : traced->take_trace()) marks.push_back(code_bit | way);
  }
  std::sort(marks.begin(), marks.end());
  marks.erase(std::unique(marks.begin(), marks.end()), marks.end());
}

}  // namespace hookproof
