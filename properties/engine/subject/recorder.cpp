#include "properties/engine/subject/recorder.h"

#include <stdexcept>

#include "model/program/limits.h"

namespace hookproof {

void Recorder::begin(std::size_t expected_events, std::vector<Injection> injections) {
  events_.clear();
  events_.reserve(expected_events);
  injections_ = std::move(injections);
  room_ = 16 * expected_events + 10'000;
  status = {};
}

void Recorder::record(const Event& event) {
  if (events_.size() > room_) throw std::runtime_error("the callbacks did not stop");
  events_.push_back(event);
  // Only this process writes the heartbeat, so a load and a store do, and are cheaper than `++`.
  if (heartbeat_)
    heartbeat_->store(heartbeat_->load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Recorder::callback(const Event& event, Point point) {
  record(event);
  if (injections_.empty()) return;
  if (take({Injection::Kind::hook_throws, event.hook, point})) fail();
  for (std::size_t i = 0; i < limits::nested_operations; ++i) {
    const OperationId id = nested_id(event.hook, i);
    if (take({Injection::Kind::reaction, id, point})) react_(event.hook, id);
  }
}

void Recorder::forward(const Event& event) {
  record(event);
  status.gradless |= !event.grad;
  if (take({Injection::Kind::module_throws, without_side(event.module)})) fail();
}

bool Recorder::take(const Injection& injection) { return std::erase(injections_, injection) > 0; }

void Recorder::fail() {
  status.unwinding = true;
  throw PlannedError();
}

}  // namespace hookproof
