// The model for statements. For each line, an oracle says what the subject should do and observe.
// Often we cannot predict a real library's output. The oracle then writes a twin, which is a second
// program for a fresh subject, and the last line of the twin must observe the same as this line.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/program/failure.h"
#include "model/program/limits.h"
#include "model/program/rules.h"

namespace hookproof {

/// Words that describe a line and the state in which it runs. A known bug's trigger is a condition
/// on them.
using Tags = Words;

/// Two further twins, which show whether a toggle that is only compared with itself has been lost.
/// It has if the line gives the results of `without`, and those of `reordered` are different.
struct Rival {
  std::string toggle;
  std::vector<Operation> without;
  std::vector<Operation> reordered;
};

struct Plan {
  /// The line to perform, without any option whose result would be undefined here. Empty if the
  /// line has no effect.
  std::optional<Operation> operation{};
  /// A line of the oracle's own, which the subject performs first.
  std::optional<Operation> preparation{};
  Step expected{};
  /// If there is a twin, its last line gives the expected outcome, and the expected observations of
  /// the kinds in `compared`.
  std::vector<Operation> twin{};
  std::vector<std::string> compared{};
  std::vector<Rival> rivals{};
  /// The subject may refuse the line in a documented way. That is counted, and is no failure.
  bool may_refuse = false;
  Law law_of_exception = Law::safe;
  /// Observations of these kinds are not compared, on either side.
  std::vector<std::string> unchecked{};
  /// How far the subject's tensors may be from the twin's.
  Tolerance tolerance{};
  /// The twin would be affected by this subject, unless it has run before the subject was built.
  bool twin_must_be_first = false;
  /// A comparison is left out, at this line or from it on, because no twin can be made for it.
  bool has_gap = false;
  Tags tags{};
};

class Oracle {
 public:
  virtual ~Oracle() = default;
  /// Plans the program's next line. Throws LimitError.
  virtual Plan plan(const Operation& operation) = 0;
  /// Sees what the subject did with the latest line, before the two steps are compared. It may take
  /// out of them what is not to be compared. Without this call, no line counts as refused.
  virtual void review(Step& /*expected*/, Step& /*actual*/) {}

  /// Sets the law and the phrase of a failure at the latest line or at the program's end. It is not
  /// called for a crash, or for an exception that comes with no wrong observation.
  virtual void explain(Failure& failure) const = 0;

 protected:
  void count_line() { limits::check(++lines_, limits::lines, "lines of this family"); }

 private:
  std::size_t lines_ = 0;
};

/// `program` must consist of statements, and must outlive the oracle.
std::unique_ptr<Oracle> make_oracle(const Program& program, const Rules& rules);
std::unique_ptr<Oracle> make_network_oracle(const Program& program, const Rules& rules);
std::unique_ptr<Oracle> make_autograd_oracle(const Program& program, const Rules& rules);
std::unique_ptr<Oracle> make_compile_oracle(const Program& program, const Rules& rules);

/// Adds the statement's words to `tags`, each after `prefix`. For `tap x on=input closure` they
/// include `tap`, `on`, `on=input` and `closure`. A slot that has its default is added only as
/// `NAME=VALUE`. For `enable lora rank=2` they are `enable`, `lora` and `rank=2`.
void add_tags(const Statement& statement, std::string_view prefix, Tags& tags);
/// Whether a plan for a line of that family could have the tag.
bool is_tag(Family family, std::string_view tag);

}  // namespace hookproof
