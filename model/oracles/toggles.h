// The oracle for toggles, which are features that are switched on and off between calls of a model.
//
// We cannot predict a real model's output. So we build a twin, enable only the toggles that are on
// and that are meant to change results, and require equal outputs. The twin has never had another
// toggle, and its only history is the calls that update buffers.
#pragma once

#include <optional>
#include <vector>

#include "model/oracles/oracle.h"
#include "model/oracles/probes.h"

namespace hookproof {

class ToggleOracle : public Oracle {
 public:
  /// `network` must outlive the oracle.
  explicit ToggleOracle(const NetworkInfo& network) : network_(network) {}

  Plan plan(const Operation& operation) override;
  void review(Step& expected, Step& actual) override;
  void explain(Failure& failure) const override;

 protected:
  struct Toggle {
    const ToggleInfo* info;
    /// The line that enabled it.
    Statement line;
    bool has_run = false;
  };

  /// One model. After a `clone` there are two, and each follows its own history.
  struct Side {
    /// The toggles that are on, oldest first.
    std::vector<Toggle> on{};
    Tags states{};
    bool was_refused = false;
    bool is_placed = false;
    bool is_loaded = false;
    /// The names of the toggles that have ever been on, and the sum of their tolerances.
    Words ever_on{};
    Tolerance tolerance{};
    /// The kinds of observation that are no longer compared.
    Words unspecified{};
    Probes probes{};
    /// The twin's lines up to the latest call that updated buffers, and its toggles at that time.
    std::vector<Operation> history{};
    std::vector<Operation> toggles_of_history{};
    /// The calls that have left hooks on the model.
    Words hooking_calls{};
  };

  /// Performs the line of `plan` on the model, and fills in the plan. Returns false if the line has
  /// no effect. The oracles of edited networks and of the stock-hook lines override this.
  virtual bool take(Plan& plan);
  /// Returns the oldest toggle that puts the model on the accelerator, or null.
  [[nodiscard]] const Toggle* mover() const;
  /// Switches off each toggle that is `info`, and returns false if there is none.
  bool switch_off(const ToggleInfo& info, Tags& tags);
  /// Returns the law for a result that differs from the twin's.
  [[nodiscard]] Law law_of_result(std::string_view kind) const;
  [[nodiscard]] std::vector<const ToggleInfo*> toggles_on() const;
  /// Lets the subject refuse the line of `plan`. Call it before the line changes the model.
  void allow_refusal(Plan& plan);

  const NetworkInfo& network_;
  Side side_;

 private:
  struct Sides {
    Side current;
    std::optional<Side> spare;
  };

  [[nodiscard]] bool is_on(std::string_view name) const;
  bool enable(const Statement& line);
  bool disable(const ToggleInfo& toggle, Plan& plan);
  bool call(const Statement& line, Plan& plan);
  bool inspect(Plan& plan) const;
  bool overlap(const Statement& line, Plan& plan);
  bool save(const Statement& line, Plan& plan) const;
  bool load();
  bool clone(const Statement& line);
  /// Returns the lines that give a fresh build the twin's toggles, for `use` such as `run logits`.
  [[nodiscard]] std::vector<Operation> twins_toggles(const std::string& use) const;
  /// Returns the lines that bring a twin to this model's state, or nothing if no twin can be.
  [[nodiscard]] std::optional<std::vector<Operation>> twin(const std::string& use = {}) const;

  std::optional<Side> spare_;
  /// The state before the latest line, if the subject may refuse that line.
  std::optional<Sides> if_refused_;
  std::string_view latest_keyword_;
  /// A `cycle` was refused half-way, so the toggle may be on or off.
  bool is_lost_ = false;
};

/// For a network whose programs also update, convert and copy the model.
std::unique_ptr<Oracle> make_edit_oracle(const NetworkInfo& network);

}  // namespace hookproof
