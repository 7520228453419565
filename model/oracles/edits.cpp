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
    has_begun_ = true;
    const Side before = side_;
    const bool was_on_device = is_on_device();
    if (is_edit(line)) {
      note_edit(line, plan);
    } else if (!ToggleOracle::take(plan)) {
      return false;
    }
    // The base class has done this for a twin that never disables a toggle.
    side_.history = before.history;
    if (!line.is(NetworkLine::disable)) side_.unspecified = before.unspecified;

    plan.twin.clear();
    if (const auto compared = as_in_twin(line)) {
      plan.twin = side_.history;
      plan.twin.emplace_back(0, *compared);
    }
    if (changes_the_twin(line)) side_.history.emplace_back(0, line);
    // A toggle of the twin's may have kept its weights on the host, and so have missed a move.
    const bool may_have_missed =
        line.is(NetworkLine::disable) && changes_the_twin(line) && has_moved_;
    if (is_move(line) || is_on_device() != was_on_device || may_have_missed) {
      Statement place = network_line("place");
      place.set("back", is_on_device() ? "" : "back");
      place.set("bare", is_move(line) ? "bare" : "");
      side_.history.emplace_back(0, place);
      has_moved_ = true;
    }
    return true;
  }

  static bool is_edit(const Statement& line) {
    return line.is(NetworkLine::load) || line.is(NetworkLine::save) || line.syntax().is_edit;
  }
  /// Returns the twin's line whose results this line must have, if it has any.
  static std::optional<Statement> as_in_twin(const Statement& line) {
    if (line.is(NetworkLine::overlap)) return network_line("both", {line["call"], line["other"]});
    if (line.is(NetworkLine::overlap_copies)) return network_line("overlap-copies");
    if (line.syntax().is_read_only && !line.is(NetworkLine::repeat)) return line;
    return std::nullopt;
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

  [[nodiscard]] bool is_skipped(const Statement& line) const {
    // The twin cannot know how often a `repeat` or a `cycle` will run.
    if (line.is(NetworkLine::repeat) || line.is(NetworkLine::overlap)) return updates(line);
    if (line.is(NetworkLine::cycle)) return is_in_twin(*network_.toggle(line["toggle"]));
    if (line.is(NetworkLine::overlap_copies)) return !network_.allows_threads;
    // A model that is built under InferenceMode can never be trained, or be changed outside it.
    if (line["inference"] == "always") return has_begun_;
    const bool trains =
        line.is(NetworkLine::train) || line.is(NetworkLine::step) || line.is(NetworkLine::fit);
    if ((trains || line.is(NetworkLine::inference)) && side_.states.contains("inference=always"))
      return true;
    // These optimizers scale each gradient to one size, so they would magnify any rounding error.
    if (line.is(NetworkLine::fit) && (!network_.call(line["call"])->has_gradient ||
                                      side_.tolerance.rtol + side_.tolerance.atol > 0)) {
      return true;
    }
    const bool writes =
        line.is(NetworkLine::step) || line.is(NetworkLine::fit) || line.is(NetworkLine::write);
    return writes && !std::ranges::all_of(toggles_on(), &ToggleInfo::trains);
  }

  void note_edit(const Statement& line, Plan& plan) {
    count_line();
    if (is_move(line)) allow_refusal(plan);
    plan.tolerance = side_.tolerance;
    plan.unchecked.assign(side_.unspecified.begin(), side_.unspecified.end());
    if (side_.unspecified.contains("weight"))
      plan.unchecked.insert(plan.unchecked.end(), {"saved", "copied", "read"});
    side_.states.insert("after:" + std::string(line.syntax().keyword));
    if (is_move(line)) side_.is_placed = line["target"] == "device";
    if (line["mode"] == "train") side_.states.insert("training");
    if (line["mode"] == "eval") side_.states.erase("training");
    if (line["inference"] == "always") side_.states.insert("inference=always");
  }

  [[nodiscard]] bool changes_the_twin(const Statement& line) const {
    if (line.has("toggle")) return is_in_twin(*network_.toggle(line["toggle"]));
    if (is_edit(line)) return !line.syntax().is_read_only && !is_move(line);
    return line.has("call") && (line.is(NetworkLine::train) || updates(line));
  }

  bool has_begun_ = false;
  bool has_moved_ = false;
};

}  // namespace

std::unique_ptr<Oracle> make_edit_oracle(const NetworkInfo& network) {
  return std::make_unique<EditOracle>(network);
}

}  // namespace hookproof
