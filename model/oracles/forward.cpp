#include "model/oracles/forward.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/program/limits.h"

namespace hookproof {
namespace {

constexpr std::size_t deepest_block = 3;
constexpr int turns_of_a_loop = 2;

/// One line that acts. If it opens a block, the lines up to `otherwise` are its body, and the rest
/// up to `end` are its `else`.
struct Text {
  const Statement* line;
  Tags* tags;
  std::size_t otherwise = 0;
  std::size_t end = 0;

  /// While its block is open, the keyword of the part that is being written.
  [[nodiscard]] std::string_view open_block() const {
    return otherwise > 0 ? "else" : line->syntax().keyword;
  }
};
using Texts = std::vector<Text>;

bool computes(const Statement& line) { return line.has("result"); }
bool opens(const Statement& line) {
  return !line.has("tensor") && !line.is("else") && !line.is("end");
}
bool ends_forward(const Statement& line) {
  return line.is("hook") || line.is("guard") || line.is("compile") || line.is("evaluate");
}
bool taps_variable(const Statement& line) {
  return line["on"] == "local" || line["on"] == "subscript";
}

std::span<const Text> block_at(const Texts& texts, std::size_t opener) {
  return std::span(texts).subspan(opener, texts[opener].end - opener);
}

/// Matches each block with its end, and says which of `lines` act and which blocks they are in.
Texts nest(std::span<const Operation> program, std::vector<Forward::Line>& lines) {
  Texts texts;
  std::vector<std::size_t> open;
  const auto close = [&] {
    Text& opener = texts[open.back()];
    opener.end = texts.size();
    if (opener.otherwise == 0) opener.otherwise = opener.end;
    open.pop_back();
  };
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Statement& line = *program[i].as<Statement>();
    if (line.is("unhook") || (line.is("end") && open.empty())) continue;
    if (line.is("else") && (open.empty() || texts[open.back()].open_block() != "if")) continue;
    if (opens(line) && open.size() == deepest_block) continue;
    lines[i].acts = true;
    for (const std::size_t opener : open)
      lines[i].tags.insert("in:" + std::string(texts[opener].open_block()));
    if (line.is("end")) {
      close();
    } else if (line.is("else")) {
      texts[open.back()].otherwise = texts.size();
    } else {
      if (opens(line)) open.push_back(texts.size());
      texts.push_back({&line, &lines[i].tags, 0, texts.size() + 1});
    }
  }
  while (!open.empty()) close();
  return texts;
}

/// One run of the forward, with its loops unrolled. A tensor is named by the step that made it.
class Run {
 public:
  Run(const Texts& texts, bool positive) : texts_(texts), positive_(positive) {
    for (const Text& text : texts) {
      if (text.line->is("tap") && !taps_variable(*text.line)) continue;
      for (const char* slot : {"result", "tensor", "other"}) {
        if (text.line->has(slot) && variables_.emplace((*text.line)[slot], steps_.size()).second)
          add_step(nullptr);
      }
    }
    run(0, texts.size());
    Step& total = add_step(nullptr);
    for (const auto& [name, tensor] : variables_) total.reads.push_back(tensor);
    total.live = total.sums = true;
    for (std::size_t at = steps_.size(); at-- > 0;) {
      for (const StepId tensor : steps_[at].reads) {
        steps_[tensor].readers.push_back(at);
        steps_[tensor].live |= steps_[at].live;
      }
    }
  }

  void add_tags() const {
    for (const auto& [tap, tensor] : taps_) tag_tap(steps_[tap], steps_[tensor]);
    for (const Step& step : steps_) {
      if (!step.text || !step.sums) continue;
      const auto after_break = [&](StepId reader) { return steps_[reader].breaks > step.breaks; };
      if (std::ranges::any_of(steps_[step.reads.front()].readers, after_break))
        step.text->tags->insert("outlives-break");
    }
    for (const Branch& branch : branches_) tag_branch(branch);
  }

 private:
  using StepId = std::size_t;

  struct Step {
    /// Null for a variable's first value and for the final sum.
    const Text* text;
    /// How many conditions on a tensor have been met so far, and how many of those and taps.
    std::size_t conditions;
    std::size_t breaks;
    std::vector<StepId> reads{};
    std::vector<StepId> readers{};
    bool sums = false;
    /// The output depends on it.
    bool live = false;
  };
  /// The steps of the branch that an `if dynamic` took.
  struct Branch {
    StepId begin;
    StepId end = 0;
    /// What the variables that either branch assigns hold afterwards.
    std::set<StepId> results{};

    [[nodiscard]] bool holds(StepId step) const { return begin <= step && step < end; }
  };

  Step& add_step(const Text* text) { return steps_.emplace_back(Step{text, conditions_, breaks_}); }

  void run(std::size_t from, std::size_t to) {
    for (std::size_t at = from; at < to; at = texts_[at].end) {
      const Statement& line = *texts_[at].line;
      if (computes(line)) {
        Step& step = add_step(&texts_[at]);
        step.sums = line.has("other");
        step.reads.push_back(variables_.at(line["tensor"]));
        if (step.sums) step.reads.push_back(variables_.at(line["other"]));
        variables_[line["result"]] = steps_.size() - 1;
      } else if (line.is("tap")) {
        ++breaks_;
        if (taps_variable(line)) taps_.emplace_back(steps_.size(), variables_.at(line["tensor"]));
        add_step(&texts_[at]);
      } else {
        run_block(at);
      }
    }
  }

  void run_block(std::size_t at) {
    const Text& opener = texts_[at];
    const Statement& line = *opener.line;
    const auto test = [&] {
      if (!line.has("dynamic")) return;
      ++conditions_;
      ++breaks_;
    };
    test();
    // A compiler cannot resume inside a `try`, so a condition there ends the graph before it.
    const auto is_dynamic = [](const Text& text) { return text.line->has("dynamic"); };
    if (line.is("try") && std::ranges::any_of(block_at(texts_, at), is_dynamic)) ++conditions_;
    if (!line.is("if")) {
      for (int turns = line.is("for") || line.is("while") ? turns_of_a_loop : 1; turns-- > 0;) {
        run(at + 1, opener.end);
        test();
      }
      return;
    }
    if (line.has("dynamic")) take_operands(at);
    Branch branch{steps_.size()};
    run(positive_ ? at + 1 : opener.otherwise, positive_ ? opener.otherwise : opener.end);
    if (!line.has("dynamic")) return;
    branch.end = steps_.size();
    for (const Text& text : block_at(texts_, at)) {
      if (computes(*text.line)) branch.results.insert(variables_.at((*text.line)["result"]));
    }
    branches_.push_back(std::move(branch));
  }

  /// A compiled `if` is one operation, whose operands are all that either branch reads or may leave
  /// unchanged.
  void take_operands(std::size_t at) {
    Step& step = add_step(&texts_[at]);
    step.live = true;
    for (const Text& text : block_at(texts_, at)) {
      for (const char* slot : {"result", "tensor", "other"}) {
        if (computes(*text.line) && text.line->has(slot))
          step.reads.push_back(variables_.at((*text.line)[slot]));
      }
    }
  }

  void tag_tap(const Step& tap, const Step& tensor) const {
    for (const StepId id : tensor.readers) {
      const Step& reader = steps_[id];
      if (!reader.live) continue;
      if (reader.breaks == tensor.breaks) tap.text->tags->insert("read-before-break");
      if (reader.conditions == tensor.conditions && reader.conditions < tap.conditions)
        tap.text->tags->insert("read-before-condition");
    }
  }

  void tag_branch(const Branch& branch) const {
    const StepId opener = branch.begin - 1;
    for (const StepId tensor : steps_[opener].reads) {
      const auto made_it = [&](const Branch& outer) {
        return outer.holds(tensor) && outer.holds(opener);
      };
      if (std::ranges::any_of(branches_, made_it))
        steps_[opener].text->tags->insert("reads-outer-branch");
    }
    for (const StepId result : branch.results) {
      for (const StepId reader : steps_[result].readers) {
        if (reader < branch.end && reader != opener && steps_[reader].live)
          steps_[reader].text->tags->insert("reads-branch-result");
      }
    }
    const auto sums_outside = [&](StepId id) { return steps_[id].sums && !branch.holds(id); };
    for (StepId at = branch.begin; at < branch.end; ++at) {
      for (const StepId tensor : steps_[at].reads) {
        if (!branch.holds(tensor) && std::ranges::any_of(steps_[tensor].readers, sums_outside))
          steps_[at].text->tags->insert("summed-outside");
      }
    }
  }

  const Texts& texts_;
  bool positive_;
  std::map<std::string, StepId> variables_;
  std::vector<Step> steps_;
  std::vector<Branch> branches_;
  /// Each tap of a variable, with the tensor that the variable held.
  std::vector<std::pair<StepId, StepId>> taps_;
  std::size_t conditions_ = 0;
  std::size_t breaks_ = 0;
};

bool traces_tap(const Texts& texts, std::size_t from, std::size_t to, bool positive) {
  for (std::size_t at = from; at < to; at = texts[at].end) {
    const Text& text = texts[at];
    const bool chooses = text.line->is("if") && !text.line->has("dynamic");
    const std::size_t begin = chooses && !positive ? text.otherwise : at + 1;
    const std::size_t end = chooses && positive ? text.otherwise : text.end;
    if (text.line->is("tap") || traces_tap(texts, begin, end, positive)) return true;
  }
  return false;
}

/// A compiler may move a registration, with the blocks around it, above the earlier statements that
/// share a name with it. That could lift it over an assignment that it needs, unless it is a single
/// statement outside any block, or nothing comes before it. The variables are first assigned from
/// the input, so something always comes before a block that names the input.
bool is_displaced(const Texts& texts, std::size_t tap) {
  std::size_t outermost = tap;
  bool preceded = false;
  for (std::size_t at = tap; at-- > 0;) {
    if (texts[at].end > tap) {
      outermost = at;
    } else {
      preceded = true;
    }
  }
  const Statement& line = *texts[tap].line;
  if (outermost == tap && !line.has("closure") && line["on"] != "subscript") return false;
  return preceded || std::ranges::any_of(block_at(texts, outermost), [](const Text& text) {
           return text.line->has("dynamic") || (*text.line)["on"] == "input";
         });
}

}  // namespace

Forward analyse_forward(std::span<const Operation> program) {
  program = program.first(std::min<std::size_t>(program.size(), limits::lines));
  const auto end = std::ranges::find_if(
      program, [](const Operation& line) { return ends_forward(*line.as<Statement>()); });
  Forward forward{std::vector<Forward::Line>(static_cast<std::size_t>(end - program.begin()))};
  const Texts texts = nest(program, forward.lines);
  for (const bool positive : {true, false}) Run(texts, positive).add_tags();
  forward.taps_if_positive = traces_tap(texts, 0, texts.size(), true);
  forward.taps_if_negative = traces_tap(texts, 0, texts.size(), false);

  std::set<std::string> read;
  for (std::size_t at = 0; at < texts.size(); ++at) {
    const Statement& line = *texts[at].line;
    Tags& tags = *texts[at].tags;
    if (computes(line)) read.insert({line["tensor"], line["other"]});
    if (opens(line) && std::ranges::any_of(block_at(texts, at),
                                           [](const Text& text) { return computes(*text.line); }))
      tags.insert("computes");
    if (!line.is("tap")) continue;
    if (read.contains(line["tensor"])) tags.insert("read");
    if (!forward.taps_if_positive || !forward.taps_if_negative) tags.insert("avoidable");
    if (is_displaced(texts, at)) tags.insert("displaced");
    forward.displaces_tap |= tags.contains("displaced");
  }
  return forward;
}

}  // namespace hookproof
