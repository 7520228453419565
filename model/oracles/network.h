// The oracle for a network's lines.
//
// We cannot predict a real model's output, so we require that of a twin, whose lines twin.h gives.
// This oracle follows which toggles are on, decides whether a line applies, and names the law that
// a difference breaks.
#pragma once

#include <optional>
#include <vector>

#include "model/oracles/oracle.h"
#include "model/oracles/probes.h"
#include "model/oracles/training.h"
#include "model/oracles/twin.h"

namespace hookproof {

class NetworkOracle : public Oracle {
 public:
  /// `network` must outlive the oracle. `tree` has the modules that the program declares.
  explicit NetworkOracle(const NetworkInfo& network, const std::vector<Module>& tree = {},
                         std::size_t ranks = 1);

  Plan plan(const Operation& operation) override;
  void review(Step& expected, Step& actual) override;
  void explain(Failure& failure) const override;

 private:
  struct Toggle {
    const ToggleInfo* info;
    /// The line that enabled it.
    Statement line;
    bool has_run = false;
    /// The weights were those of a fresh build when it was enabled.
    bool saw_fresh_weights = true;
  };

  /// One model. After a `clone` there are two, and each follows its own history.
  struct Side {
    TwinHistory twin{};
    /// The toggles that are on, oldest first.
    std::vector<Toggle> on{};
    Tags states{};
    bool was_refused = false;
    bool is_placed = false;
    /// The names of the toggles that have ever been on, and the sum of their tolerances.
    Words ever_on{};
    Tolerance tolerance{};
    /// The kinds of observation that are no longer compared.
    Words unspecified{};
    Probes probes{};
    /// The calls that have left hooks on the model.
    Words hooking_calls{};
    TrainingLoop loop{};
    /// The latest forward as a use, such as `train loss`. It is empty until there has been one.
    std::string training_use{};
    /// A toggle that the twin has not had has left something on which a step depends.
    bool has_leftovers = false;
  };

  struct Sides {
    Side current;
    std::optional<Side> spare;
  };

  // Each of these performs a line on the model, and returns false if the line has no effect.
  bool take(const Statement& line, Plan& plan);
  bool configure(const Statement& line, Plan& plan);
  bool enable(const Statement& line, Plan& plan);
  bool disable(const ToggleInfo& toggle, Plan& plan);
  bool cycle(const Statement& line, Plan& plan);
  bool call(Statement line, Plan& plan);
  /// Notes that the line makes its call, and chooses the call's inputs.
  void begin_call(Statement& line, Plan& plan);
  bool inspect(Plan& plan) const;
  bool overlap(const Statement& line, Plan& plan);
  bool save(const Statement& line, Plan& plan);
  bool load(const Statement& line);
  bool clone(const Statement& line);
  bool edit(const Statement& line, Plan& plan);
  bool fit(const Statement& line, Plan& plan);
  /// Lets the subject refuse the line of `plan`. Call it before the line changes the model.
  void allow_refusal(Plan& plan);

  // These are in network_training.cpp.
  bool train(Statement line, Plan& plan);
  bool repeat_steps(const Statement& line, Plan& plan);
  [[nodiscard]] bool allows_gradients() const;
  [[nodiscard]] bool can_train(const Statement& line) const;
  [[nodiscard]] bool can_resume() const;
  /// Whether a user who performs the line would have to begin the training loop again.
  [[nodiscard]] bool interrupts_training(const Statement& line) const;
  void forget_training(const Statement& cause, Plan& plan);
  /// Whether the twin has the toggle too, while it is on.
  [[nodiscard]] bool is_in_twin(const ToggleInfo& toggle) const;
  [[nodiscard]] Tolerance tolerance() const;

  [[nodiscard]] std::vector<const ToggleInfo*> toggles_on() const;
  [[nodiscard]] bool is_on_device() const;

  // These are in network_twins.cpp.
  [[nodiscard]] bool updates(const Statement& call) const;
  /// Returns the twin's setup. It has the toggles' references if it is for a `use` such as
  /// `run logits`, and otherwise the toggles themselves.
  [[nodiscard]] TwinHistory::Setup setup(const std::string& use = {}) const;
  /// Whether that setup needs a fresh build, which cannot get all of the state that the model has.
  [[nodiscard]] bool would_lose_state(const TwinHistory::Setup& wanted) const;
  /// Returns the twin's lines up to and with `last`, or none if no twin can be as this model is.
  [[nodiscard]] std::vector<Operation> twin(const Statement& last, const std::string& use = {});
  [[nodiscard]] std::vector<Rival> rivals(const Statement& run) const;
  /// Later twins repeat a call that changes the model. If none can, results are no longer compared.
  void follow_updates(const Statement& call, const std::string& use, bool has_twin);
  /// Has every later twin repeat the line.
  void remember(const Statement& line, const std::string& use = {});

  const NetworkInfo& network_;
  std::size_t ranks_;
  Side side_;
  std::optional<Side> spare_;
  /// The state before the latest line, if the subject may refuse that line.
  std::optional<Sides> if_refused_;
  /// The `configure` line, with which every twin begins too.
  std::optional<Operation> configuration_;
  /// Empty until a line has had an effect.
  std::optional<NetworkLine> latest_;
  /// No twin can follow the model any more, as after a `cycle` that was refused half-way.
  bool is_lost_ = false;
  /// The latest line needed a twin, and none could get the state that the model has.
  bool has_gap_ = false;
  /// The lines so far whose calls draw random numbers.
  std::size_t draws_ = 0;
};

}  // namespace hookproof
