// The first part of a campaign on a network that has switches.
//
// Trying each toggle under each of an architecture's switches would take a minute, and most of the
// switches change nothing that a toggle could meet. So each is first tried with no toggle, beside
// those before it that the model has accepted. Once a few have reached new code, every toggle is
// tried under all of them at once. One switch may hide another, so in the end those that reached
// new code are also tried one by one.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "properties/engine/generate/plan.h"

namespace hookproof {

class Survey {
 public:
  /// `words` are the switches to try, each as `NAME=VALUE`. The network must outlive the survey.
  Survey(const NetworkInfo& network, std::deque<std::string> words)
      : network_(network), untried_(std::move(words)) {}

  /// Returns nothing once the survey is over.
  std::optional<Program> next();
  /// Tells how the latest program of next() has run.
  void learn(bool is_accepted, bool has_reached_new_code);
  /// Returns zero once each accepted switch has met each toggle, though perhaps not yet alone.
  [[nodiscard]] std::size_t left() const;

 private:
  std::optional<Program> try_a_switch();
  void try_each_toggle(const std::string& switches);

  const NetworkInfo& network_;
  std::deque<std::string> untried_;
  /// These did not go with the others, and each gets to begin a new set.
  std::deque<std::string> put_off_;
  /// The switches that the model has accepted together, and how many of them reached new code.
  std::string set_;
  std::size_t fruitful_in_set_ = 0;
  std::deque<std::string> fruitful_;
  /// The switch that the latest program has added to the set, or an empty text.
  std::string trying_;
  std::deque<NetworkPlan::Row> rows_;
  bool has_met_all_ = false;
};

}  // namespace hookproof
