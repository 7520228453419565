#include "properties/engine/run/avoid.h"

#include <algorithm>
#include <utility>

#include "model/chain/reference.h"
#include "properties/engine/run/runner.h"

namespace hookproof {
namespace {

/// An operation that cannot be undone costs another pass over the program. After this many passes,
/// the rest of the program is cut off.
constexpr std::size_t max_passes = 96;

/// One pass of the reference through a program of probe hooks. Most operations that meet a trigger
/// can be refused before they change a chain, and then the pass goes on without them. Starting
/// again after each one, as avoid() does for statements, would take too long on these longer
/// programs.
class Pass {
 public:
  Pass(const std::vector<Module>& modules, const Rules& rules, std::span<const Trigger> triggers)
      : rules_(rules),
        tried_{modules, {}},
        reference_(modules, rules,
                   watch(triggers, [this](const Trigger& met, const HookAction& at) {
                     if (met.excuses) return true;
                     if (!cause_) cause_ = at.cause;
                     return at.kind == ActionKind::add || at.kind == ActionKind::remove;
                   })) {}

  /// Returns false if the operation was dropped after it had changed the reference. A new pass must
  /// then begin, with the operations in kept().
  bool take(Operation operation, std::vector<Operation>* refused_removals) {
    const auto id = static_cast<OperationId>(tried_.operations.size());
    const Operation& line = tried_.operations.emplace_back(std::move(operation));
    const Time before = reference_.history().now();
    cause_.reset();
    bool is_whole = true;
    try {
      reference_.apply(line);
    } catch (const LimitError&) {
      cause_ = id;
      is_whole = false;
    }
    const StepPlan& plan = reference_.plan();
    // A context moves the clock, and changes no chain.
    const bool changed = !plan.injections.empty() || !plan.indeterminate.empty() ||
                         (reference_.history().now() != before && !line.as<Context>());
    // A postponed removal whose hook has gone meanwhile is dropped, and counts as lost. A removal
    // that takes all hooks is kept, since it might have found none in its original place either.
    is_dropped_.push_back(!refused_removals && !changed && is_by_name(line));
    if (!cause_) {
      // This is a guess. If it is wrong, the runner still notices a trigger that is met.
      for (const IndeterminateHook& hook : plan.indeterminate) reference_.settle(hook, true);
      return true;
    }
    if (*cause_ == id && line.as<Remove>() && refused_removals) refused_removals->push_back(line);
    if (*cause_ == top_index(*cause_)) {
      is_dropped_[*cause_] = true;
    } else {
      tried_.erase(*cause_);
    }
    return is_whole && *cause_ == id && !changed && !line.as<Clone>();
  }

  /// Puts the removals in the order in which the hooks can go: the newest first.
  void sort_newest_first(std::vector<Operation>& removals) const {
    std::vector<std::pair<Time, Operation>> dated;
    for (Operation& removal : removals) {
      const Remove& remove = *removal.as<Remove>();
      Time newest = 0;
      for (const ModuleId module : reference_.tree().scope(removal.module, remove.recurse)) {
        const auto held = reference_.history().held(module | reference_.side(), remove.second,
                                                    is_by_name(removal) ? &remove.name : nullptr);
        if (!held.empty()) newest = std::max(newest, held.back()->added);
      }
      if (newest > 0) dated.emplace_back(newest, std::move(removal));
    }
    std::ranges::stable_sort(dated, std::greater(), &decltype(dated)::value_type::first);
    removals.clear();
    for (auto& [time, removal] : dated) removals.push_back(std::move(removal));
  }

  std::vector<Operation> kept() && {
    std::vector<Operation> operations;
    for (std::size_t i = 0; i < is_dropped_.size(); ++i) {
      if (!is_dropped_[i]) operations.push_back(std::move(tried_.operations[i]));
    }
    return operations;
  }

 private:
  [[nodiscard]] bool is_by_name(const Operation& removal) const {
    return rules_.of(removal.second()).dialect.removal == Dialect::Removal::by_name;
  }

  const Rules& rules_;
  /// Each operation that the reference has been given, at the index that is its id.
  Program tried_;
  std::vector<bool> is_dropped_;
  std::optional<OperationId> cause_;
  Reference reference_;
};

class Avoidance {
 public:
  Avoidance(Program program, const Rules& rules, std::span<const Trigger> triggers)
      : program_(std::move(program)), rules_(rules), triggers_(triggers) {
    pass_.emplace(program_.modules, rules_, triggers_);
  }

  Program finish() && {
    std::vector<Operation> drawn = std::move(program_.operations);
    // The calls and listings at the end should see what the postponed removals do.
    const auto ending = std::find_if_not(drawn.rbegin(), drawn.rend(), [](const Operation& op) {
                          return op.as<Call>() || op.as<List>();
                        }).base();
    std::vector<Operation> postponed;
    std::for_each(drawn.begin(), ending, [&](Operation& op) { take(std::move(op), &postponed); });
    if (pass_) pass_->sort_newest_first(postponed);
    for (Operation& removal : postponed) take(std::move(removal), nullptr);
    std::for_each(ending, drawn.end(), [&](Operation& op) { take(std::move(op), &postponed); });
    if (pass_) program_.operations = std::move(*pass_).kept();
    return std::move(program_);
  }

 private:
  void take(Operation operation, std::vector<Operation>* refused_removals) {
    if (!pass_ || pass_->take(std::move(operation), refused_removals)) return;
    std::vector<Operation> again = std::move(*pass_).kept();
    if (++passes_ == max_passes) {
      program_.operations = std::move(again);
      return pass_.reset();
    }
    pass_.emplace(program_.modules, rules_, triggers_);
    std::vector<Operation> refused;
    for (Operation& earlier : again) take(std::move(earlier), &refused);
  }

  Program program_;
  const Rules& rules_;
  std::span<const Trigger> triggers_;
  /// Empty once the passes are used up.
  std::optional<Pass> pass_;
  std::size_t passes_ = 0;
};

}  // namespace

Program avoid(Program program, const Rules& rules, std::span<const Trigger> triggers) {
  if (program.family() == Family::hooks) {
    return Avoidance(std::move(program), rules, triggers).finish();
  }
  std::vector<Trigger> in_the_way(triggers.begin(), triggers.end());
  std::erase_if(in_the_way,
                [](const Trigger& trigger) { return trigger.excuses || !trigger.syntax; });
  while (const auto obstacle = first_obstacle(program, rules, in_the_way)) {
    program.erase(static_cast<OperationId>(obstacle->step));
  }
  return program;
}

bool meets(const Program& program, const Rules& rules, std::span<const Trigger> triggers) {
  const auto obstacle = first_obstacle(program, rules, triggers);
  if (obstacle && !obstacle->over_limit.empty()) throw LimitError(obstacle->over_limit);
  return obstacle.has_value();
}

}  // namespace hookproof
