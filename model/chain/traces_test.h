// Traces as words, for tests.
#pragma once

#include <string>
#include <vector>

#include "model/chain/reference.h"
#include "model/text/parse.h"

namespace hookproof {

/// Every feature, in a dialect.
inline Rules in(const Dialect& dialect) {
  Rules rules{{{}, dialect}};
  for (std::size_t i = 0; i < feature_names.size(); ++i) {
    rules.first.features.set(static_cast<Feature>(i));
  }
  return rules;
}

/// Rules under which any operation can be written.
inline Rules any_rules() { return {in({}).first, in({}).first}; }

/// r is a sequential of r.x, itself a sequential of r.x.k, and then r.y. They are declared out of
/// tree order on purpose.
inline Program program_of(const std::string& operations) {
  return parse(
             "hookproof 1\nmodule r sequential\nmodule r.x sequential\nmodule r.y linear\n"
             "module r.x.k linear\n" +
             operations)
      .program;
}

/// `pre:a`, `forward:x`, `pre:a@p2` for the second use of the state of context p, a `'` on the
/// clone's side, a `+` with gradients on, and `failed` or `refused` at the end.
inline std::string words(const Program& program, const Step& step) {
  std::string text;
  const auto start = [&](std::string_view word) {
    text.append(text.empty() ? "" : " ").append(word);
  };
  for (const Event& event : step.events) {
    if (event.kind == EventKind::output) continue;
    start(event_kind_names[static_cast<std::size_t>(event.kind)]);
    text += ":" + (event.hook == no_hook ? program.modules[without_side(event.module)].name
                                         : *program.find(event.hook)->hook_name());
    text.append(side_of(event.module) ? "'" : "").append(event.grad ? "+" : "");
    if (event.state.uses == 0) continue;
    text += (event.state.context == digest("p") ? "@p" : "@q") + std::to_string(event.state.uses);
  }
  if (step.outcome != Outcome::done) start(step.outcome == Outcome::refused ? "refused" : "failed");
  return text;
}

/// A step ends in `?` where the rest of it is relaxed, and in `!` if something was omitted.
inline std::vector<std::string> trace(const std::string& operations, const Rules& rules = in({})) {
  const Program program = program_of(operations);
  Reference reference(program.modules, rules);
  std::vector<std::string> steps;
  for (const auto& operation : program.operations) {
    Step step = reference.apply(operation);
    const StepPlan& plan = reference.plan();
    if (plan.relaxed_from) step = {{step.events.data(), step.events.data() + *plan.relaxed_from}};
    steps.push_back(words(program, step) + (plan.relaxed_from ? "?" : "") +
                    (plan.omitted > 0 || plan.skipped ? "!" : ""));
  }
  return steps;
}

inline std::string last(const std::string& operations, const Rules& rules = in({})) {
  return trace(operations, rules).back();
}

}  // namespace hookproof
