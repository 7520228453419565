// The stock-hook lines, translated into the toggles of the ToggleOracle. What they add to it is the
// route of a run through a tree of modules, and a limit on the weights that a device holds.
#include <algorithm>

#include "model/oracles/residency.h"
#include "model/oracles/toggles.h"
#include "model/program/limits.h"

namespace hookproof {
namespace {

const NetworkInfo stock_toggles{{{.name = "align", .moves = true},
                                 {.name = "groups", .moves = true},
                                 {.name = "cast", .changes_output = true},
                                 {.name = "cache", .changes_output = true},
                                 {.name = "skip", .changes_output = true}}};

/// Returns the toggle `cache` for both `enable cache` and `disable cache`.
const ToggleInfo& toggle_of(const Statement& line) {
  return *stock_toggles.toggle(split(line.syntax().keyword).back());
}

class StockLines : public ToggleOracle {
 public:
  StockLines(const std::vector<Module>& modules, const Rules& rules)
      : ToggleOracle(stock_toggles),
        modules_(modules),
        dialect_(rules.statement_dialect()),
        has_accelerator_(rules.accelerator) {
    for (const std::string& word : rules.statements ? rules.statements->words : Words{}) {
      if (word.starts_with("default-method=")) default_method_ = word.substr(word.find('-') + 1);
    }
    std::set<std::pair<std::optional<ModuleId>, std::optional<ModuleId>>> ties;
    for (const Module& module : modules) {
      if (is_network(module.kind)) side_.states.insert("on:" + std::string(module.kind_word()));
      if (module.shares) side_.states.insert(module.tie ? "tied" : "shared");
      if (module.tie && !ties.emplace(module.parent, module.shares).second) {
        side_.states.insert("tied-twice");
      }
    }
  }

  /// A trigger may name the cache method that a line has left out.
  Plan plan(const Operation& operation) override {
    Plan plan = ToggleOracle::plan(operation);
    for (const std::string prefix : {"", "with:", "untried:", "under:", "after:"}) {
      if (plan.tags.contains(prefix + "cache") && !plan.tags.contains(prefix + "method"))
        plan.tags.insert(prefix + default_method_);
    }
    return plan;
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
  [[nodiscard]] Law law_for(std::string_view kind, bool is_unready) const {
    if (kind == "peak" || kind == "idle" || kind == "leak") return Law::release;
    if (side_.was_refused) return Law::atomic;
    if (kind.empty()) return Law::safe;
    if (is_unready) return Law::ready;
    return kind == "path" && !side_.on.empty() ? Law::once : law_of_result(kind);
  }

  bool take(Plan& plan) override {
    limits::check(modules_.size(), limits::stock_modules, "modules for the stock-hook lines");
    Operation& operation = *plan.operation;  // NOLINT: plan() has set it.
    Statement& statement = *operation.as<Statement>();
    if (statement.syntax().keyword.starts_with("enable")) return enable(statement);
    if (statement.syntax().keyword.starts_with("disable")) return disable(statement, plan);
    if (statement.is("place")) return !mover() && !std::exchange(side_.is_placed, true);
    if (statement.is("run")) return run(operation, plan);
    if (statement.is("inspect")) {
      plan.twin = twin(operation);
      plan.compared = {"weight"};
      return side_.on.empty();
    }
    if (statement.is("omit") && operation.module == 0) return false;
    route_.push_back(operation);
    return true;
  }

  bool enable(Statement& hook) {
    const auto clashes = [&](const Toggle& other) {
      return other.line.index == hook.index && other.line["block"] == hook["block"];
    };
    if (std::ranges::any_of(side_.on, clashes)) return false;
    if (toggle_of(hook).moves && (mover() || (side_.is_placed && hook.is("enable align"))))
      return false;
    if (hook.has("record") && !hook.has("stream")) hook.set("record", "");
    // A module cannot be in both halves.
    for (const char* halves : {"mixed", "split"}) {
      if (hook.has(halves) && side_.states.contains("shared")) hook.set(halves, "");
    }
    if (hook.has("split") && side_.states.contains("tied") && dialect_.one_main_device) {
      hook.set("split", "");
    }
    side_.on.push_back({&toggle_of(hook), hook});
    return true;
  }

  bool disable(const Statement& statement, Plan& plan) {
    const Side before = side_;
    if (!switch_off(toggle_of(statement), plan.tags)) return false;
    if (statement.is("disable cast") && dialect_.cast_is_final) {
      plan.expected.outcome = Outcome::refused;
      side_ = before;
      side_.was_refused = true;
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
      may_leave_weights_ = may_leave_weights_ || (mover() && !dialect_.unwinds);
      side_.states.insert("after:raise");
      completes = false;
    }
    plan.bounds = bounds();
    for (Toggle& toggle : side_.on) toggle.has_run |= completes;
    side_.states.insert("used");
    return true;
  }

  [[nodiscard]] std::vector<Operation> twin(const Operation& last) const {
    std::vector<Operation> lines;
    if (has_accelerator_ && (side_.is_placed || mover())) lines.emplace_back(0, Statement("place"));
    for (const Toggle& toggle : side_.on) {
      if (toggle.info->changes_output) lines.emplace_back(0, toggle.line);
    }
    lines.insert(lines.end(), route_.begin(), route_.end());
    lines.push_back(last);
    return lines;
  }

  /// Limits the number of weights that the device holds during a run, and after it.
  [[nodiscard]] std::vector<Bound> bounds() const {
    std::optional<std::size_t> peak;
    std::optional<std::size_t> idle;
    const Statement* hook = mover() ? &mover()->line : nullptr;
    const bool half_stays =
        hook && (hook->has("mixed") || hook->has("split")) && dialect_.one_main_device;
    const bool offloads =
        hook && !half_stays && (hook->is("enable groups") || hook->has("offload"));
    if (dialect_.bounded && !may_leave_weights_) {
      if (!is_network(modules_.front().kind)) {
        const std::size_t copies = copies_of_a_weight();
        const std::size_t all = hook || side_.is_placed ? count_weights(modules_) : 0;
        idle = copies * all;
        peak = copies * (offloads ? most_resident(modules_, grouping_of(*hook)) : all);
      }
      if (offloads || (!hook && !side_.is_placed)) idle = 0;
    }
    return {{"peak", peak}, {"idle", idle}};
  }

  /// A weight may be held in two types, and on two devices.
  [[nodiscard]] std::size_t copies_of_a_weight() const {
    std::size_t copies = 1;
    for (const Toggle& toggle : side_.on) {
      if (toggle.line.is("enable cast") || toggle.line.has("split")) copies *= 2;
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
  /// `method=` and the name of the cache that `enable cache` means by default.
  std::string default_method_;
  /// The `omit`, `reenter` and `raise` lines that apply to the next run.
  std::vector<Operation> route_;
  /// An exception may have left weights on the device, and the library does not say otherwise.
  bool may_leave_weights_ = false;
};

}  // namespace

std::unique_ptr<Oracle> make_stock_oracle(const Program& program, const Rules& rules) {
  return std::make_unique<StockLines>(program.modules, rules);
}

}  // namespace hookproof
