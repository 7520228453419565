// The oracle for the compile lines. The first ones write a forward, and an evaluation of it must
// equal that of the same lines with nothing compiled.
#include "model/oracle.h"

namespace hookproof {
namespace {

constexpr std::size_t deepest_block = 3;

class CompileOracle : public Oracle {
 public:
  Plan plan(const Operation& operation) override {
    count_line();
    const Statement& line = *operation.as<Statement>();
    Plan plan{operation};
    plan.tags = states_;
    add_tags(line, "", plan.tags);
    for (const std::string_view block : blocks_) plan.tags.insert("in:" + std::string(block));
    const bool in_body = !line.has("hook") && !line.is("compile") && !line.is("evaluate");
    if (!(in_body ? write(line) : use(line))) return {};
    if (line.has("result")) read_.insert({line["tensor"], line["other"]});
    if (line.is("tap") && read_.contains(line["tensor"])) plan.tags.insert("read");
    written_ = written_ || !in_body;
    plan.may_refuse = states_.contains("compiled");
    if (!line.is("compile")) eager_.push_back(operation);
    if (line.is("evaluate")) {
      plan.twin = eager_;
      plan.compared = {"output", "gradient"};
    }
    return plan;
  }

  [[nodiscard]] Blame blame(const Difference& difference) const override {
    if (!difference.actual || !difference.expected) return {Law::parity, difference.plainly()};
    return {Law::parity, difference.topic() + " was " + difference.actual->value +
                             " compiled, and " + difference.expected->value + " eager"};
  }

 private:
  /// Both are false if the line has no effect.
  bool write(const Statement& line) {
    if (written_) return false;
    if (line.is("end") || line.is("else")) {
      if (blocks_.empty() || (line.is("else") && blocks_.back() != "if")) return false;
      blocks_.pop_back();
    }
    if (!line.has("tensor") && !line.is("end")) {
      if (blocks_.size() == deepest_block) return false;
      blocks_.push_back(line.form().keyword);
    }
    add_tags(line, "with:", states_);
    return true;
  }

  bool use(const Statement& line) {
    if (line.is("compile")) {
      if (!states_.insert("compiled").second) return false;
      add_tags(line, "with:", states_);
    } else if (line.is("evaluate")) {
      if (states_.contains("compiled")) states_.insert("used");
    } else {
      const bool acts =
          line.is("hook") ? hooks_.insert(line["hook"]).second : hooks_.erase(line["hook"]) > 0;
      if (acts) add_tags(line, states_.contains("used") ? "late:" : "with:", states_);
      return acts;
    }
    return true;
  }

  /// The forward is whole once it has been used in any way.
  bool written_ = false;
  /// Those that are open, innermost last.
  std::vector<std::string_view> blocks_;
  /// The variables that a line has computed from, in any branch.
  std::set<std::string> read_;
  std::set<std::string> hooks_;
  std::vector<Operation> eager_;
  Vocabulary states_;
};

}  // namespace

std::unique_ptr<Oracle> make_compile_oracle() { return std::make_unique<CompileOracle>(); }

}  // namespace hookproof
