#include "fuzz/guide/survey.h"

#include <algorithm>
#include <utility>

#include "properties/engine/generate/parts.h"

namespace hookproof {
namespace {

/// A failure hides the others of its toggle in the same set, and each switch costs a run to shrink.
constexpr std::size_t most_fruitful_in_a_set = 4;
constexpr std::size_t most_in_a_set = 12;

template <class T>
T take_first(std::deque<T>& queue) {
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

}  // namespace

std::optional<Program> Survey::next() {
  trying_.clear();
  while (rows_.empty()) {
    if (auto program = try_a_switch()) return program;
    if (!set_.empty()) {
      // A set of one is that switch alone.
      if (!fruitful_.empty() && fruitful_.back() == set_) fruitful_.pop_back();
      try_each_toggle(std::exchange(set_, ""));
      fruitful_in_set_ = 0;
      continue;
    }
    has_met_all_ = true;
    if (fruitful_.empty()) return std::nullopt;
    try_each_toggle(take_first(fruitful_));
  }
  return take_first(rows_).program();
}

std::optional<Program> Survey::try_a_switch() {
  const std::size_t size = split(set_).size();
  if (fruitful_in_set_ == most_fruitful_in_a_set || size == most_in_a_set) return std::nullopt;
  if (set_.empty() && !put_off_.empty()) untried_.push_front(take_first(put_off_));
  while (!untried_.empty()) {
    std::string word = take_first(untried_);
    const std::string switches = with_switch(set_, word);
    if (split(switches).size() == size) {  // The set has another choice of this switch.
      put_off_.push_back(std::move(word));
      continue;
    }
    trying_ = std::move(word);
    Statement line = network_line("configure");
    line.set("options", switches);
    return Program{{}, {{0, line}}, {}, network_.name};
  }
  return std::nullopt;
}

void Survey::try_each_toggle(const std::string& switches) {
  std::ranges::move(brief_rows(network_, switches), std::back_inserter(rows_));
}

void Survey::learn(bool is_accepted, bool has_reached_new_code) {
  if (trying_.empty()) return;
  if (!is_accepted && !set_.empty()) put_off_.push_back(trying_);
  if (!is_accepted) return;
  set_ = with_switch(set_, trying_);
  if (!has_reached_new_code) return;
  ++fruitful_in_set_;
  fruitful_.push_back(trying_);
}

std::size_t Survey::left() const {
  return has_met_all_ ? 0 : 1 + untried_.size() + put_off_.size() + rows_.size();
}

}  // namespace hookproof
