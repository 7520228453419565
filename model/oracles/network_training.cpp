// The network oracle's part for the lines of a training loop. docs/training.md is the manual.
#include <algorithm>
#include <cmath>

#include "model/oracles/network.h"

namespace hookproof {
namespace {

/// What it may cost to add the same gradients in another order. A step carries that error into the
/// weights, and the next gradients then have a larger one.
constexpr double rtol_of_long_sums = 1e-4;
constexpr double growth_in_a_step = 3;
constexpr double most_growth = 100;

/// A deep copy has no gradients, and nor have the shards that replace a weight on several ranks.
bool loses_gradients(const Statement& line, const NetworkInfo& network) {
  return line.is(NetworkLine::clone) ||
         (line.has("toggle") && network.toggle(line["toggle"])->synchronises);
}

}  // namespace

bool NetworkOracle::is_in_twin(const ToggleInfo& toggle) const {
  return toggle.changes_output || (toggle.adds_weights && side_.states.contains("after:forward"));
}

Tolerance NetworkOracle::tolerance() const {
  Tolerance sum = side_.tolerance;
  const double growth = std::pow(growth_in_a_step, side_.loop.magnifying_steps());
  if (side_.loop.has_long_sums() || ranks_ > 2)
    sum.rtol += rtol_of_long_sums * std::min(growth, most_growth);
  for (const std::string& name : sum.rtol + sum.atol > 0 ? side_.ever_on : Words{})
    sum.rtol += network_.toggle(name)->coarse_rtol;
  sum.allows_other_types = std::ranges::any_of(toggles_on(), [](const ToggleInfo* toggle) {
    return toggle->tolerance.rtol + toggle->tolerance.atol > 0;
  });
  sum.has_stepped = side_.states.contains("after:step");
  return sum;
}

bool NetworkOracle::allows_gradients() const {
  return std::ranges::all_of(toggles_on(), &ToggleInfo::trains);
}

bool NetworkOracle::can_train(const Statement& line) const {
  if (line.has("call") && !network_.call(line["call"])->has_gradient) return false;
  return !side_.states.contains("inference=always") && !side_.has_leftovers &&
         !side_.unspecified.contains("gradient") && allows_gradients();
}

/// A new process builds the model, enables the same toggles and loads a file. That must be enough.
bool NetworkOracle::can_resume() const {
  const auto comes_back = [](const Toggle& on) {
    const ToggleInfo& info = *on.info;
    return info.saves && !info.is_process_wide && !info.has_state &&
           (info.loads || on.saw_fresh_weights);
  };
  const auto has_been = [&](const char* state) { return side_.states.contains(state); };
  const auto left_something = [&](const std::string& name) {
    return !network_.toggle(name)->leaves.empty() && has_been(("after:" + name).c_str());
  };
  return std::ranges::all_of(side_.on, comes_back) && side_.probes.empty() && !spare_ &&
         !side_.is_placed && !network_.has_hidden_state &&
         std::ranges::none_of(side_.ever_on, left_something) &&
         std::ranges::none_of(std::array{"after:to", "after:mode", "after:inference"}, has_been);
}

bool NetworkOracle::interrupts_training(const Statement& line) const {
  const TrainingLoop& loop = side_.loop;
  if (loses_gradients(line, network_) && !loop.is_between_steps()) return true;
  if (!loop.has_optimizer()) return false;
  if (!line.has("toggle")) {
    using enum NetworkLine;
    return std::ranges::count(std::array{clone, load, to, fit}, line.kind()) > 0 ||
           line.has("steps") || (line.is(write) && loop.is_pending());
  }
  const ToggleInfo& toggle = *network_.toggle(line["toggle"]);
  if (toggle.needs_new_optimizer || toggle.adds_weights || toggle.wraps || toggle.moves ||
      toggle.synchronises) {
    return true;
  }
  // Checkpointing runs a forward again, with whatever is on by then. So few features promise that
  // another can be switched before the backward pass, and only a training stack is held to it.
  const auto is_another = [&](const ToggleInfo* other) { return other != &toggle; };
  const bool is_alone = std::ranges::none_of(toggles_on(), is_another);
  return loop.is_pending() && (!toggle.trains || !(is_alone || network_.is_trained));
}

/// In an edited network, gradients outlast most lines.
void NetworkOracle::forget_training(const Statement& cause, Plan& plan) {
  Statement line = network_line("forget");
  line.set("keep", network_.is_edited && !loses_gradients(cause, network_) ? "keep" : "");
  side_.loop.take(line);
  remember(line);
  plan.preparation = {0, line};
}

bool NetworkOracle::train(Statement line, Plan& plan) {
  if (!can_train(line) || (line.is(NetworkLine::resume) && !can_resume())) return false;
  // DDP prepares for the weights of the latest forward only, so all must use the same ones.
  const bool is_another_call = line.has("call") && side_.training_use != "train " + line["call"];
  if (is_another_call && side_.loop.is_pending() &&
      std::ranges::any_of(toggles_on(), &ToggleInfo::synchronises))
    return false;
  if (is_another_call && !side_.training_use.empty()) plan.tags.insert("another-call");
  const Side before = side_;
  allow_refusal(plan);
  if (!side_.loop.take(line, side_.tolerance.rtol + side_.tolerance.atol > 0)) return false;
  side_.states.insert("after:" + std::string(line.syntax().keyword));
  if (line.has("nosync")) side_.states.insert("after:nosync");
  if (line.is(NetworkLine::forward) && !network_.is_edited)
    side_.training_use = "train " + line["call"];
  if (twin(line, side_.training_use).empty()) {
    side_ = before;
    return false;
  }
  if (line.is(NetworkLine::step)) {
    const Tolerance now = tolerance();
    line.set("plain", now.rtol + now.atol > 0 ? "plain" : "");
  }
  plan.operation = {0, line};
  if (line.is(NetworkLine::forward)) {
    begin_call(line, plan);
    for (Toggle& toggle : side_.on) toggle.has_run = true;
    plan.expected.observations = side_.probes.expected();
  }
  if (line.is(NetworkLine::resume)) {
    if (!side_.hooking_calls.empty()) side_.unspecified.insert("hooks");
    return true;  // The twin is the run that went on.
  }
  remember(line);
  side_.twin.keep_the_model();
  if (!line.is(NetworkLine::clear)) plan.twin = side_.twin.lines_for(setup(side_.training_use));
  return true;
}

/// The twin cannot know how many steps this will take, so it is the last line that has an effect.
bool NetworkOracle::repeat_steps(const Statement& line, Plan& plan) {
  if (!can_train(line)) return false;
  allow_refusal(plan);
  Statement numbered = line;
  begin_call(numbered, plan);
  is_lost_ = true;
  return true;
}

}  // namespace hookproof
