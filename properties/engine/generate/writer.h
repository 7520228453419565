#pragma once

#include <algorithm>
#include <ranges>

#include "properties/engine/generate/plan.h"

namespace hookproof {

/// Writes one program for a network. A line that the declaration rules out has no effect, so it may
/// be written.
class Writer {
 public:
  explicit Writer(const NetworkInfo& network) : network_(network) {
    program_.network = network.name;
  }

  Writer& line(std::string_view keyword, std::initializer_list<std::string> operands = {}) {
    program_.operations.emplace_back(0, network_line(keyword, operands));
    return *this;
  }

  /// Gives the latest line a further word.
  Writer& set(std::string_view slot, std::string_view word) {
    program_.operations.back().as<Statement>()->set(slot, word);
    return *this;
  }

  [[nodiscard]] bool is_on(const ToggleInfo& toggle) const {
    return std::ranges::count(on_, &toggle) > 0;
  }

  /// Enables what the toggle needs.
  Writer& prepare(const ToggleInfo& toggle) {
    for (const ToggleInfo* needed : network_.with_needs(toggle)) {
      if (needed == &toggle || is_on(*needed)) continue;
      line("enable", {on_.emplace_back(needed)->name});
    }
    return *this;
  }

  /// Does the same ahead of `other`, unless that is among what the toggle needs.
  Writer& prepare_beside(const ToggleInfo& toggle, const ToggleInfo& other) {
    return std::ranges::count(network_.with_needs(toggle), &other) > 0 ? *this : prepare(toggle);
  }

  Writer& on(const NetworkPlan::Chosen& chosen) {
    prepare(*chosen.toggle).on_.push_back(chosen.toggle);
    used_.push_back(chosen.toggle);
    return line("enable", {chosen.toggle->name}).set("options", chosen.options());
  }

  Writer& cycle(const NetworkPlan::Chosen& chosen) {
    return line("cycle", {chosen.toggle->name}).set("options", chosen.options());
  }

  Writer& off(const ToggleInfo& toggle) {
    std::erase(on_, &toggle);
    return line("disable", {toggle.name});
  }

  Writer& run() { return line("run", {calls().front()}); }

  Writer& each_call(std::string_view keyword) {
    for (const std::string& call : calls()) line(keyword, {call});
    return *this;
  }

  Writer& use() { return each_call("run").each_call("train"); }

  /// Returns those of calls() that have a gradient.
  [[nodiscard]] std::vector<std::string> trained_calls() const {
    std::vector<std::string> names = calls();
    std::erase_if(names,
                  [&](const std::string& name) { return !network_.call(name)->has_gradient; });
    return names.empty() ? calls() : names;
  }

  /// Each forward makes the next of trained_calls().
  Writer& forward() {
    const std::vector<std::string> names = trained_calls();
    return line("forward", {names[forwards_++ % names.size()]});
  }
  Writer& step() { return forward().line("backward").line("step"); }

  /// Makes finish() add nothing.
  void leave_on() { is_finished_ = true; }

  /// Disables what is still on, and looks for what has not been restored.
  Program finish() {
    if (is_finished_) return std::move(program_);
    const bool can_restore = std::ranges::all_of(on_, &ToggleInfo::can_disable);
    const bool can_change = on_.empty() || std::ranges::any_of(on_, &ToggleInfo::can_disable);
    while (can_change && !on_.empty()) off(*on_.back());
    if (can_change) run();
    if (can_restore) line("inspect");
    return std::move(program_);
  }

  /// Returns the calls that show the toggles which the program has enabled, the latest one's first.
  [[nodiscard]] std::vector<std::string> calls() const {
    std::vector<std::string> names;
    const auto add = [&](const std::string& name) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    };
    for (const ToggleInfo* toggle : std::views::reverse(used_))
      std::ranges::for_each(toggle->calls, add);
    const auto acts_in_all = [](const ToggleInfo* toggle) { return toggle->calls.empty(); };
    const bool is_a_stack = used_.size() > 2 && std::ranges::any_of(used_, acts_in_all);
    if (names.empty() || is_a_stack) std::ranges::for_each(network_.calls, add, &CallInfo::name);
    return names;
  }

 private:
  const NetworkInfo& network_;
  std::vector<const ToggleInfo*> used_;
  std::vector<const ToggleInfo*> on_;
  Program program_;
  std::size_t forwards_ = 0;
  bool is_finished_ = false;
};

}  // namespace hookproof
