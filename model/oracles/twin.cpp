#include "model/oracles/twin.h"

#include <algorithm>
#include <ranges>

namespace hookproof {
namespace {

bool is_place(const Operation& line) { return line.as<Statement>()->is(NetworkLine::place); }

Operation without_reference(const Operation& operation) {
  const Statement& line = *operation.as<Statement>();
  if (!line.is(NetworkLine::imitate)) return operation;
  Statement itself = network_line("enable", {line["toggle"]});
  itself.set("options", line["options"]);
  return {0, itself};
}

}  // namespace

bool TwinHistory::extends(const Setup& setup) const {
  return std::ranges::mismatch(setup_, setup).in1 == setup_.end();
}

bool TwinHistory::renews_for(const Setup& setup) const { return !disables_ && !extends(setup); }

void TwinHistory::agree_on_references(Setup& setup) {
  for (Operation& held : setup_) {
    if (held.as<Statement>()->is(NetworkLine::imitate) && std::ranges::count(setup, held) == 0) {
      const Operation itself = without_reference(held);
      *std::ranges::find(std::views::reverse(lines_), held) = itself;
      held = itself;
    }
  }
  for (Operation& line : setup) {
    if (std::ranges::count(setup_, without_reference(line)) > 0) line = without_reference(line);
  }
}

std::vector<Operation> TwinHistory::lines_for(const Setup& setup) const {
  TwinHistory ahead = *this;
  ahead.reach(setup);
  return std::move(ahead.lines_);
}

void TwinHistory::reach(Setup setup) {
  if (disables_) agree_on_references(setup);
  if (extends(setup)) {
    lines_.insert(lines_.end(), setup.begin() + std::ssize(setup_), setup.end());
  } else if (renews_for(setup)) {
    lines_.emplace_back(0, network_line("renew"));
    lines_.insert(lines_.end(), setup.begin(), setup.end());
  } else {
    for (const Operation& line : std::views::reverse(setup_)) {
      if (!is_place(line) && std::ranges::count(setup, line) == 0)
        lines_.emplace_back(0, network_line("disable", {(*line.as<Statement>())["toggle"]}));
    }
    for (const Operation& line : setup) {
      if (std::ranges::count(setup_, line) == 0) lines_.push_back(line);
    }
    // A toggle that has just gone may have kept its weights on the host, and so missed a move.
    if (std::ranges::any_of(lines_, is_place)) {
      Statement& place = *lines_.emplace_back(0, network_line("place")).as<Statement>();
      if (std::ranges::none_of(setup, is_place)) place.set("back", "back");
    }
  }
  setup_ = std::move(setup);
}

void TwinHistory::add(const Operation& line, std::optional<Setup> after) {
  lines_.push_back(line);
  if (after) setup_ = std::move(*after);
}

void TwinHistory::drop_setup() {
  if (!empty() && !disables_) setup_ = {{0, network_line("renew")}};
}

}  // namespace hookproof
