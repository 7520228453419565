#include "properties/engine/recorder.h"

#include <stdexcept>

#include "model/limits.h"

namespace hookproof {

void Recorder::begin(std::size_t expected_events, std::vector<Cue> cues) {
  events_.clear();
  events_.reserve(expected_events);
  cues_ = std::move(cues);
  room_ = 16 * expected_events + 10'000;
  status = {};
}

void Recorder::record(const Event& event) {
  if (events_.size() > room_) throw std::runtime_error("the callbacks did not stop");
  events_.push_back(event);
  // Only this process writes it, so it needs no locked instruction.
  if (pulse_) pulse_->store(pulse_->load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Recorder::callback(const Event& event, Point point) {
  record(event);
  if (cues_.empty()) return;
  if (take({Cue::Kind::hook_throws, event.hook, point})) fail();
  for (std::size_t i = 0; i < limits::nested_operations; ++i) {
    const OperationId id = nested_id(event.hook, i);
    if (take({Cue::Kind::reaction, id, point})) react_(id);
  }
}

void Recorder::forward(const Event& event) {
  record(event);
  status.gradless |= !event.grad;
  if (take({Cue::Kind::module_throws, without_side(event.module)})) fail();
}

bool Recorder::take(const Cue& cue) { return std::erase(cues_, cue) > 0; }

void Recorder::fail() {
  status.unwinding = true;
  throw PlannedError();
}

}  // namespace hookproof
