// The toggle oracle for a model that is trained, loaded, written to and converted along the way.
//
// Its twin has the same history: every line that changed the model, with only the toggles that are
// meant to change results. Where a toggle puts the model on the accelerator, the twin is moved
// there, so that both compute on the same device.
#include <algorithm>

#include "model/oracles/toggles.h"

namespace hookproof {
namespace {

class EditOracle : public ToggleOracle {
 public:
  using ToggleOracle::ToggleOracle;

 private:
  bool take(Plan& plan) override {
    const Statement line = *plan.operation->as<Statement>();  // NOLINT: plan() has set it.
    if (is_skipped(line)) return false;
    const Side before = side_;
    const bool was_on_device = is_on_device();
    if (is_edit(line)) {
      note_edit(line, plan);
    } else if (!ToggleOracle::take(plan)) {
      return false;
    }
    // The base class has done this for a twin that never disables a toggle.
    side_.history = before.history;
    if (!line.is("disable")) side_.unspecified = before.unspecified;

    const bool is_compared = line.syntax().is_read_only && !line.is("repeat");
    plan.twin = is_compared ? side_.history : std::vector<Operation>{};
    if (is_compared) plan.twin.emplace_back(0, line);
    if (changes_the_twin(line)) side_.history.emplace_back(0, line);
    if (is_on_device() != (is_move(line) ? side_.is_placed : was_on_device)) {
      side_.history.emplace_back(0, network_line("place"));
      side_.history.back().as<Statement>()->set("back", is_on_device() ? "" : "back");
    }
    return true;
  }

  static bool is_edit(const Statement& line) {
    return line.is("load") || line.is("save") || needs_edits(line);
  }
  static bool is_move(const Statement& line) {
    return line["target"] == "device" || line["target"] == "host";
  }
  [[nodiscard]] bool is_on_device() const { return side_.is_placed || mover(); }

  [[nodiscard]] bool updates(const Statement& call) const {
    return side_.states.contains("training") || network_.call(call["call"])->updates_when_run;
  }

  [[nodiscard]] bool is_in_twin(const ToggleInfo& toggle) const {
    return std::ranges::any_of(network_.toggles, [&](const ToggleInfo& other) {
      return other.changes_output && std::ranges::count(network_.with_needs(other), &toggle) > 0;
    });
  }

  /// The twin cannot know how often a `repeat` or a `cycle` will run.
  [[nodiscard]] bool is_skipped(const Statement& line) const {
    if (line.is("repeat")) return updates(line);
    if (line.is("cycle")) return is_in_twin(*network_.toggle(line["toggle"]));
    const bool writes = line.is("step") || line.is("write");
    return writes && !std::ranges::all_of(toggles_on(), &ToggleInfo::trains);
  }

  void note_edit(const Statement& line, Plan& plan) {
    count_line();
    plan.tolerance = side_.tolerance;
    plan.unchecked.assign(side_.unspecified.begin(), side_.unspecified.end());
    if (side_.unspecified.contains("weight"))
      plan.unchecked.insert(plan.unchecked.end(), {"saved", "copied"});
    side_.states.insert("after:" + std::string(line.syntax().keyword));
    if (is_move(line)) side_.is_placed = line["target"] == "device";
    if (line["mode"] == "train") side_.states.insert("training");
    if (line["mode"] == "eval") side_.states.erase("training");
  }

  [[nodiscard]] bool changes_the_twin(const Statement& line) const {
    if (line.has("toggle")) return is_in_twin(*network_.toggle(line["toggle"]));
    if (line.has("call")) return line.is("train") || updates(line);
    return is_edit(line) && !line.syntax().is_read_only;
  }
};

}  // namespace

std::unique_ptr<Oracle> make_edit_oracle(const NetworkInfo& network) {
  return std::make_unique<EditOracle>(network);
}

}  // namespace hookproof
