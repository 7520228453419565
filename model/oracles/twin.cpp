#include "model/oracles/twin.h"

#include <algorithm>
#include <ranges>

namespace hookproof {
namespace {

bool is_place(const Operation& line) { return line.as<Statement>()->is(NetworkLine::place); }

}  // namespace

bool TwinHistory::extends(const Setup& setup) const {
  return std::ranges::mismatch(setup_, setup).in1 == setup_.end();
}

bool TwinHistory::renews_for(const Setup& setup) const { return !disables_ && !extends(setup); }

std::vector<Operation> TwinHistory::lines_for(const Setup& setup) const {
  std::vector<Operation> lines = lines_;
  if (extends(setup)) {
    lines.insert(lines.end(), setup.begin() + std::ssize(setup_), setup.end());
  } else if (renews_for(setup)) {
    lines.emplace_back(0, network_line("renew"));
    lines.insert(lines.end(), setup.begin(), setup.end());
  } else {
    for (const Operation& line : std::views::reverse(setup_)) {
      if (!is_place(line) && std::ranges::count(setup, line) == 0)
        lines.emplace_back(0, network_line("disable", {(*line.as<Statement>())["toggle"]}));
    }
    for (const Operation& line : setup) {
      if (std::ranges::count(setup_, line) == 0) lines.push_back(line);
    }
    // A toggle that has just gone may have kept its weights on the host, and so missed a move.
    if (std::ranges::any_of(lines, is_place)) {
      Statement& place = *lines.emplace_back(0, network_line("place")).as<Statement>();
      if (std::ranges::none_of(setup, is_place)) place.set("back", "back");
    }
  }
  return lines;
}

void TwinHistory::reach(const Setup& setup) {
  lines_ = lines_for(setup);
  setup_ = setup;
}

void TwinHistory::add(const Operation& line, const Setup& after) {
  lines_.push_back(line);
  setup_ = after;
}

void TwinHistory::drop_setup() {
  if (!empty() && !disables_) setup_ = {{0, network_line("renew")}};
}

}  // namespace hookproof
