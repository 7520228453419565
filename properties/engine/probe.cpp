#include "properties/engine/probe.h"

#include <stdexcept>

namespace hookproof {

Value Recorder::forward(ModuleId module, Value value) {
  record({EventKind::forward, module, no_hook, value});
  return transform(value, Site::forward, module);
}

void Recorder::record(const Event& event) {
  if (events_.size() > room_) throw std::runtime_error("the callbacks did not stop");
  events_.push_back(event);
  if (pulse_) pulse_->fetch_add(1, std::memory_order_relaxed);
}

void Recorder::begin(std::size_t expected_events) {
  events_.clear();
  events_.reserve(expected_events);
  room_ = 16 * expected_events + 10'000;
  skipped_ = false;
}

Value Probe::pre(ModuleId module, Value value, StateSeen state) const {
  recorder_->record({EventKind::pre, module, id_, value, state});
  return transform(value, Site::pre, id_);
}

Value Probe::post(ModuleId module, Value value, StateSeen state) const {
  recorder_->record({EventKind::post, module, id_, value, state});
  return transform(value, Site::post, id_);
}

Value Probe::around(ModuleId module, Value value, StateSeen state) const {
  recorder_->record({EventKind::around, module, id_, value, state});
  if (shape_.around == Around::skip) recorder_->skipped_ = true;
  return transform(value, Site::around, id_);
}

}  // namespace hookproof
