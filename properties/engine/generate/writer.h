#pragma once

#include <algorithm>
#include <ranges>

#include "model/program/network.h"
#include "model/program/program.h"

namespace hookproof {

/// Writes one program for a network. A line that the declaration rules out has no effect, so it may
/// be written.
class Writer {
 public:
  explicit Writer(const NetworkInfo& network) : network_(network) {
    program_.network = network.name;
  }

  Writer& line(std::string_view keyword, std::initializer_list<std::string> operands = {},
               std::string_view slot = {}, std::string_view word = {}) {
    Statement statement = network_line(keyword, operands);
    if (!slot.empty()) statement.set(slot, word);
    program_.operations.emplace_back(0, std::move(statement));
    return *this;
  }

  /// Gives the latest line a further word.
  Writer& set(std::string_view slot, std::string_view word) {
    program_.operations.back().as<Statement>()->set(slot, word);
    return *this;
  }

  /// Enables what the toggle needs.
  Writer& prepare(const ToggleInfo& toggle) {
    for (const ToggleInfo* needed : network_.with_needs(toggle)) {
      if (needed == &toggle || std::ranges::count(on_, needed) > 0) continue;
      line("enable", {on_.emplace_back(needed)->name});
    }
    return *this;
  }

  Writer& on(const ToggleInfo& toggle, std::string_view options = {}) {
    prepare(toggle).on_.push_back(&toggle);
    used_.push_back(&toggle);
    return line("enable", {toggle.name}, "options", options);
  }

  Writer& off(const ToggleInfo& toggle) {
    std::erase(on_, &toggle);
    return line("disable", {toggle.name});
  }

  Writer& run() { return line("run", {calls().front()}); }

  /// Makes two calls in two threads, which are switched after so many module boundaries each.
  Writer& overlap(const CallInfo& call, const CallInfo& other, std::string_view first,
                  std::string_view second) {
    return line("overlap", {call.name, other.name}, "first", first).set("second", second);
  }

  /// Overlaps each call with the next, both early and further on.
  Writer& overlap_each() {
    const std::vector<CallInfo>& calls = network_.calls;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const CallInfo& next = calls[(i + 1) % calls.size()];
      overlap(calls[i], next, "3", "3").overlap(calls[i], next, "6", "12");
    }
    return *this;
  }

  /// Raises in each of the modules. Another call comes next, because the call that raised would
  /// pass through the same modules and might put them right.
  Writer& raise_in_each(const std::vector<std::string>& modules) {
    for (const std::string& module : modules) {
      line("raise", {calls().front()}, "in", module);
      if (calls().size() > 1) line("run", {calls().back()});
      run();
    }
    return *this;
  }

  Writer& each_call(std::string_view keyword) {
    for (const std::string& call : calls()) line(keyword, {call});
    return *this;
  }

  Writer& use() { return each_call("run").each_call("train"); }

  /// Disables what is still on, and looks for what has not been restored.
  Program finish() {
    const bool can_restore = std::ranges::all_of(on_, &ToggleInfo::can_disable);
    const bool can_change = on_.empty() || std::ranges::any_of(on_, &ToggleInfo::can_disable);
    while (can_change && !on_.empty()) off(*on_.back());
    if (can_change) run();
    if (can_restore) line("inspect");
    return std::move(program_);
  }

 private:
  /// Returns the calls that show the toggles which the program has enabled, the latest one's first.
  [[nodiscard]] std::vector<std::string> calls() const {
    std::vector<std::string> names;
    const auto add = [&](const std::string& name) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    };
    for (const ToggleInfo* toggle : std::views::reverse(used_))
      std::ranges::for_each(toggle->calls, add);
    if (names.empty()) std::ranges::for_each(network_.calls, add, &CallInfo::name);
    return names;
  }

  const NetworkInfo& network_;
  std::vector<const ToggleInfo*> used_;
  std::vector<const ToggleInfo*> on_;
  Program program_;
};

}  // namespace hookproof
