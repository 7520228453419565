// The model for the families of lines other than the probe hooks'. For each line it says what the
// subject should do and see. Where only the library can know, it writes a twin: a fresh program,
// with no history, whose last line must see the same.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/chain/laws.h"
#include "model/program/program.h"
#include "model/program/rules.h"
#include "model/program/trace.h"

namespace hookproof {

/// A fact of that kind is a number, which may be anything up to `most`.
struct Bound {
  std::string kind;
  std::optional<std::size_t> most;
};

struct Plan {
  /// The line, without any option that has no defined outcome here. Empty if it has no effect.
  std::optional<Operation> operation{};
  Step expected{};
  /// If there is one, the outcome and the facts of the kinds `compared` are those of its last line.
  std::vector<Operation> twin{};
  std::vector<std::string> compared{};
  std::vector<Bound> bounds{};
  /// The subject may refuse the line openly, which is counted.
  bool may_refuse = false;
  /// The line's words and the state that it meets. A known bug's trigger is a condition on these.
  Vocabulary tags{};
};

/// The first fact that is wrong, with null for a side that lacks it. If both are null, it is the
/// outcome that is wrong.
struct Difference {
  const Observation* expected = nullptr;
  const Observation* actual = nullptr;
  Outcome outcome = Outcome::done;

  /// Empty if it is the outcome.
  [[nodiscard]] std::string_view kind() const;
  /// `the output of step 2`. Not for the outcome.
  [[nodiscard]] std::string topic() const;
  /// `the output of step 2 was 3 instead of 4`.
  [[nodiscard]] std::string plainly() const;
};

struct Blame {
  Law law = Law::safe;
  /// What went wrong, as the end of a sentence.
  std::string phrase;
};

class Oracle {
 public:
  virtual ~Oracle() = default;
  /// Takes the lines of the program that it was made for, in order. Throws LimitError.
  virtual Plan plan(const Operation& operation) = 0;
  /// For the latest line, or for the program's end. Not for a crash or an undeclared exception.
  [[nodiscard]] virtual Blame blame(const Difference& difference) const = 0;

 protected:
  /// Throws LimitError past limits::lines.
  void count_line();

 private:
  std::size_t lines_ = 0;
};

/// `program` must outlive it, and be of another family than Family::hooks.
std::unique_ptr<Oracle> make_oracle(const Program& program, const Rules& rules);
std::unique_ptr<Oracle> make_stock_oracle(const Program& program, const Rules& rules);
std::unique_ptr<Oracle> make_autograd_oracle(const Program& program, const Rules& rules);
std::unique_ptr<Oracle> make_compile_oracle(const Program& program, const Rules& rules);

/// The one of the same kind about the same thing, or null.
const Observation* counterpart(const Observation& observation, const Observations& others);
/// A wrong fact comes before a wrong outcome, which comes before a missing fact.
std::optional<Difference> first_difference(const Step& expected, const Step& actual);

/// Adds `PREFIX` + each of: the keyword's last word, each flag, and each choice as `NAME=VALUE`
/// and, unless it is the default, as `NAME`.
void add_tags(const Statement& statement, std::string_view prefix, Vocabulary& tags);
/// Whether a plan for that family could have the tag.
bool is_tag(Family family, std::string_view tag);

}  // namespace hookproof
