// The oracle for the compile lines. The first ones write a forward, and an evaluation of it must
// equal that of the same lines with nothing compiled.
#include <algorithm>
#include <map>

#include "model/oracles/forward.h"
#include "model/oracles/oracle.h"

namespace hookproof {
namespace {

class CompileOracle : public Oracle {
 public:
  CompileOracle(const Program& program, const Rules& rules)
      : dialect_(rules.statement_dialect()), forward_(analyse_forward(program.operations)) {
    const auto compilation = std::ranges::find_if(program.operations, [](const Operation& line) {
      return line.as<Statement>()->is("compile");
    });
    if (compilation != program.operations.end())
      add_tags(*compilation->as<Statement>(), "before:", ahead_);
  }

  Plan plan(const Operation& operation) override {
    count_line();
    const Statement& line = *operation.as<Statement>();
    Plan plan{operation};
    plan.tags = states_;
    add_tags(line, "", plan.tags);
    if (!states_.contains("compiled")) plan.tags.insert(ahead_.begin(), ahead_.end());
    const std::size_t index = planned_++;
    if (index < forward_.lines.size()) {
      const auto& [acts, tags] = forward_.lines[index];
      if (!acts) return {};
      plan.tags.insert(tags.begin(), tags.end());
      add_tags(line, "with:", states_);
    } else if (!use(line, plan)) {
      return {};
    }
    plan.may_refuse = states_.contains("compiled");
    // Any exception but a refusal is the compiler's fault, since the twin had none.
    if (plan.may_refuse) plan.law_of_exception = Law::parity;
    if (!line.is("compile") && !line.is("guard")) eager_.push_back(operation);
    if (line.is("evaluate")) compare(line.has("negative"), plan);
    return plan;
  }

  void explain(Failure& failure) const override {
    const auto [eager, compiled] = failure.wrong_observation();
    failure.law = Law::parity;
    failure.phrase = eager && compiled ? failure.topic() + " was " + compiled->value +
                                             " compiled, and " + eager->value + " eager"
                                       : failure.describe_difference();
  }

 private:
  /// One of the four tables that a module hook can be in.
  struct Table {
    bool inner;
    bool pre;
    auto operator<=>(const Table&) const = default;
  };
  using Tables = std::multiset<Table>;
  struct Call {
    bool negative;
    /// The table of each hook that was inside the compiled code.
    Tables traced;
  };

  /// Plans a line that comes after the forward. Returns false if it has no effect.
  bool use(const Statement& line, Plan& plan) {
    if (line.is("evaluate")) return is_defined(line.has("negative"));
    if (line.has("hook")) return edit(line, plan);
    if (states_.contains("compiled")) return false;
    if (line.is("compile")) {
      states_.insert("compiled");
    } else if (!line.is("guard") || states_.contains("with:guard")) {
      return false;
    }
    add_tags(line, "with:", states_);
    return true;
  }

  bool edit(const Statement& line, Plan& plan) {
    const Table table{line.has("inner"), line["at"] == "pre"};
    const bool acts = line.is("hook") ? hooks_.emplace(line["hook"], table).second
                                      : hooks_.erase(line["hook"]) > 0;
    if (!acts) return false;
    add_tags(line, calls_.empty() ? "with:" : "late:", states_);
    const auto had_none = [&](const Call& call) {
      return std::ranges::count(call.traced, table.inner, &Table::inner) == 0;
    };
    if (line.is("hook") && is_traced(table) && std::ranges::any_of(calls_, had_none))
      plan.tags.insert("traced-bare");
    return true;
  }

  /// A compiled network runs its own hooks outside the compiled code.
  [[nodiscard]] bool is_traced(Table table) const {
    return table.inner || states_.contains("with:function");
  }

  /// A compiler that is about to refuse a tap may first break the forward by moving it, and then
  /// raises whatever the broken forward raises.
  [[nodiscard]] bool is_defined(bool negative) const {
    const bool taps = negative ? forward_.taps_if_negative : forward_.taps_if_positive;
    return !(taps && forward_.displaces_tap && states_.contains("with:whole") &&
             dialect_.whole_refuses_taps);
  }

  void compare(bool negative, Plan& plan) {
    Call call{negative, {}};
    for (const auto& [name, table] : hooks_) {
      if (is_traced(table)) call.traced.insert(table);
    }
    if (may_miss_an_edit(call)) {
      plan.unchecked = {"output", "gradient"};
    } else {
      plan.twin = eager_;
      plan.compared = {"output", "gradient"};
    }
    if (!states_.contains("compiled")) return;
    states_.insert("used");
    calls_.push_back(std::move(call));
  }

  /// Whether the compiler is entitled to reuse code that it made when the hooks were different.
  [[nodiscard]] bool may_miss_an_edit(const Call& call) const {
    if (dialect_.whole_traces_once && states_.contains("with:whole")) {
      const auto first = std::ranges::find(calls_, call.negative, &Call::negative);
      if (first != calls_.end() && first->traced != call.traced) return true;
    }
    if (!dialect_.empty_tables_are_unguarded || states_.contains("with:guard")) return false;
    return std::ranges::any_of(calls_, [&](const Call& earlier) {
      return std::ranges::any_of(call.traced,
                                 [&](Table table) { return !earlier.traced.contains(table); });
    });
  }

  StatementDialect dialect_;
  Forward forward_;
  /// The words of the program's `compile` line, as tags for the lines before it.
  Tags ahead_;
  std::size_t planned_ = 0;
  std::map<std::string, Table> hooks_;
  /// The evaluations since the compilation.
  std::vector<Call> calls_;
  std::vector<Operation> eager_;
  Tags states_;
};

}  // namespace

std::unique_ptr<Oracle> make_compile_oracle(const Program& program, const Rules& rules) {
  return std::make_unique<CompileOracle>(program, rules);
}

}  // namespace hookproof
