// The oracle for the stock-hook lines. A run must equal that of a fresh network which has only the
// hooks that are on and that change results, added in the same order. It has never been offloaded,
// has lost no hook, and has not run before.
#include <algorithm>

#include "model/oracles/oracle.h"
#include "model/oracles/residency.h"
#include "model/program/limits.h"

namespace hookproof {
namespace {

/// Returns `cache` for both `enable cache` and `disable cache`.
std::string_view kind_of(const Statement& statement) {
  return statement.syntax().keyword.substr(statement.syntax().keyword.find(' ') + 1);
}

bool moves_weights(const Statement& hook) {
  return kind_of(hook) == "align" || kind_of(hook) == "groups";
}

class StockOracle : public Oracle {
 public:
  StockOracle(const std::vector<Module>& modules, const Rules& rules)
      : modules_(modules),
        dialect_(rules.statement_dialect()),
        has_accelerator_(rules.accelerator) {
    std::set<std::pair<std::optional<ModuleId>, std::optional<ModuleId>>> ties;
    for (const Module& module : modules) {
      if (module.shares) states_.insert(module.tie ? "tied" : "shared");
      if (module.tie && !ties.emplace(module.parent, module.shares).second) {
        states_.insert("tied-twice");
      }
    }
  }

  Plan plan(const Operation& operation) override {
    limits::check(modules_.size(), limits::stock_modules, "modules for the stock-hook lines");
    Plan plan{operation};
    Statement& statement = *plan.operation->as<Statement>();
    plan.tags = states_;
    for (const Hook& hook : hooks_) {
      add_tags(hook.statement, "with:", plan.tags);
      if (!hook.has_run) add_tags(hook.statement, "untried:", plan.tags);
    }
    const bool acts = take(operation, statement, plan);
    add_tags(statement, "", plan.tags);
    return acts ? plan : Plan{};
  }

  void explain(Failure& failure) const override {
    const auto [due, seen] = failure.wrong_observation();
    const std::string_view kind = failure.wrong_kind();
    const bool is_unready = seen && (kind == "unready" || kind == "race");
    failure.law = law_for(kind, is_unready);
    failure.phrase = failure.describe_difference();
    if (is_unready) {
      failure.phrase = seen->value;
    } else if (due && seen && failure.law != Law::release) {
      failure.phrase =
          failure.topic() + " differs from that of a fresh network with the same hooks";
    }
  }

 private:
  struct Hook {
    Statement statement;
    bool has_run = false;
  };

  [[nodiscard]] Law law_for(std::string_view kind, bool is_unready) const {
    if (kind == "peak" || kind == "idle" || kind == "leak") return Law::release;
    if (after_failed_edit_) return Law::atomic;
    if (kind.empty()) return Law::safe;
    if (is_unready) return Law::ready;
    if (hooks_.empty()) return Law::restore;
    if (kind == "path") return Law::once;
    return offloader() || hooks_.size() == 1 ? Law::ready : Law::isolate;
  }

  /// Returns false if the line has no effect.
  bool take(const Operation& operation, Statement& statement, Plan& plan) {
    if (statement.syntax().keyword.starts_with("enable")) return enable(statement);
    if (statement.syntax().keyword.starts_with("disable")) return disable(statement, plan);
    if (statement.is("place")) return !offloader() && !std::exchange(placed_, true);
    if (statement.is("run")) return run(operation, plan);
    if (statement.is("inspect")) {
      plan.twin = twin(operation);
      plan.compared = {"weight"};
      return hooks_.empty();
    }
    if (statement.is("omit") && operation.module == 0) return false;
    route_.push_back(operation);
    return true;
  }

  [[nodiscard]] const Statement* offloader() const {
    const auto found = std::find_if(hooks_.begin(), hooks_.end(),
                                    [](const Hook& hook) { return moves_weights(hook.statement); });
    return found == hooks_.end() ? nullptr : &found->statement;
  }

  bool enable(Statement& hook) {
    const auto clashes = [&](const Hook& other) {
      return other.statement.index == hook.index && other.statement["block"] == hook["block"];
    };
    if (std::any_of(hooks_.begin(), hooks_.end(), clashes)) return false;
    if (moves_weights(hook) && (offloader() || (placed_ && hook.is("enable align")))) return false;
    if (hook.has("record") && !hook.has("stream")) hook.set("record", "");
    // A module cannot be in both halves.
    for (const char* halves : {"mixed", "split"}) {
      if (hook.has(halves) && states_.contains("shared")) hook.set(halves, "");
    }
    if (hook.has("split") && states_.contains("tied") && dialect_.one_main_device) {
      hook.set("split", "");
    }
    hooks_.push_back({hook});
    return true;
  }

  bool disable(const Statement& statement, Plan& plan) {
    const auto is_meant = [&](const Hook& hook) {
      return kind_of(hook.statement) == kind_of(statement);
    };
    const auto first = std::find_if(hooks_.begin(), hooks_.end(), is_meant);
    if (first == hooks_.end()) return false;
    for (auto hook = first; hook != hooks_.end(); ++hook) {
      add_tags(hook->statement, is_meant(*hook) ? "" : "under:", plan.tags);
    }
    if (statement.is("disable cast") && dialect_.cast_is_final) {
      plan.expected.outcome = Outcome::refused;
      after_failed_edit_ = true;
    } else {
      add_tags(first->statement, "after:", states_);
      std::erase_if(hooks_, is_meant);
    }
    return true;
  }

  bool run(const Operation& operation, Plan& plan) {
    most_resident(modules_, {});  // Called only to check the limit on a run's length.
    plan.twin = twin(operation);
    plan.compared = {"path", "device", "output"};
    bool completes = true;
    for (const Operation& turn : std::exchange(route_, {})) {
      add_tags(*turn.as<Statement>(), "with:", plan.tags);
      if (!turn.as<Statement>()->is("raise")) continue;
      may_leave_weights_ = may_leave_weights_ || (offloader() && !dialect_.unwinds);
      states_.insert("after:raise");
      completes = false;
    }
    plan.bounds = bounds();
    for (Hook& hook : hooks_) hook.has_run |= completes;
    states_.insert("used");
    return true;
  }

  [[nodiscard]] std::vector<Operation> twin(const Operation& last) const {
    std::vector<Operation> lines;
    if (has_accelerator_ && (placed_ || offloader())) lines.emplace_back(0, Statement("place"));
    for (const Hook& hook : hooks_) {
      if (!moves_weights(hook.statement)) lines.emplace_back(0, hook.statement);
    }
    lines.insert(lines.end(), route_.begin(), route_.end());
    lines.push_back(last);
    return lines;
  }

  /// Limits the number of weights that the device holds during a run, and after it.
  [[nodiscard]] std::vector<Bound> bounds() const {
    std::optional<std::size_t> peak;
    std::optional<std::size_t> idle;
    const Statement* hook = offloader();
    const bool half_stays =
        hook && (hook->has("mixed") || hook->has("split")) && dialect_.one_main_device;
    const bool offloads =
        hook && !half_stays && (hook->is("enable groups") || hook->has("offload"));
    if (dialect_.bounded && !may_leave_weights_) {
      if (!is_network(modules_.front().kind)) {
        const std::size_t copies = copies_of_a_weight();
        const std::size_t all = hook || placed_ ? count_weights(modules_) : 0;
        idle = copies * all;
        peak = copies * (offloads ? most_resident(modules_, grouping_of(*hook)) : all);
      }
      if (offloads || (!hook && !placed_)) idle = 0;
    }
    return {{"peak", peak}, {"idle", idle}};
  }

  /// A weight may be held in two types, and on two devices.
  [[nodiscard]] std::size_t copies_of_a_weight() const {
    std::size_t copies = 1;
    for (const Hook& hook : hooks_) {
      if (hook.statement.is("enable cast") || hook.statement.has("split")) copies *= 2;
    }
    return copies;
  }

  static Grouping grouping_of(const Statement& hook) {
    if (hook.is("enable align")) return {};
    return {hook.has("leaf"), hook.number("size"), hook.has("stream")};
  }

  const std::vector<Module>& modules_;
  StatementDialect dialect_;
  bool has_accelerator_;
  /// The hooks that are on, oldest first.
  std::vector<Hook> hooks_;
  /// The `omit`, `reenter` and `raise` lines that apply to the next run.
  std::vector<Operation> route_;
  Tags states_;
  bool placed_ = false;
  /// The library has refused a line.
  bool after_failed_edit_ = false;
  /// An exception may have left weights on the device, and the library does not say otherwise.
  bool may_leave_weights_ = false;
};

}  // namespace

std::unique_ptr<Oracle> make_stock_oracle(const Program& program, const Rules& rules) {
  return std::make_unique<StockOracle>(program.modules, rules);
}

}  // namespace hookproof
