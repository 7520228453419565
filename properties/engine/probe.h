// The insides of the hooks that programs add. A subject wraps a Probe in its library's hook type
// and passes each callback on to it.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "model/program.h"
#include "model/trace.h"

namespace hookproof {

/// Collects the events of one operation.
class Recorder {
 public:
  /// `pulse`, if given, is raised on each event and must outlive the last one.
  explicit Recorder(std::atomic<std::size_t>* pulse = nullptr) : pulse_(pulse) {}

  /// A subject calls this from each module's own forward, and passes the result on.
  Value forward(ModuleId module, Value value);

  /// Throws once an operation has far more events than expected, to stop a runaway registry.
  void record(const Event& event);
  void begin(std::size_t expected_events);
  std::vector<Event> finish() { return std::exchange(events_, {}); }

  /// Whether a hook has skipped its inner layers since begin().
  [[nodiscard]] bool skipped() const { return skipped_; }

 private:
  friend class Probe;

  std::atomic<std::size_t>* pulse_;
  std::vector<Event> events_;
  std::size_t room_ = 0;
  bool skipped_ = false;
};

/// `module` is always the one that the registry handed to the callback. A callback that returns a
/// value gives what the hook must pass on.
class Probe {
 public:
  Probe(std::shared_ptr<Recorder> recorder, HookId id, Shape shape)
      : recorder_(std::move(recorder)), id_(id), shape_(shape) {}

  [[nodiscard]] HookId id() const { return id_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  void attach(ModuleId module) const { recorder_->record({EventKind::attach, module, id_}); }
  void detach(ModuleId module) const { recorder_->record({EventKind::detach, module, id_}); }
  void reset(ModuleId module) const { recorder_->record({EventKind::reset, module, id_}); }
  [[nodiscard]] Value pre(ModuleId module, Value value, StateSeen state) const;
  [[nodiscard]] Value post(ModuleId module, Value value, StateSeen state) const;

  /// Gives the argument for each of the shape's inward calls. The hook's result starts as that
  /// same value, and takes in each inward result through resume().
  [[nodiscard]] Value around(ModuleId module, Value value, StateSeen state) const;
  [[nodiscard]] Value resume(Value held, Value result) const {
    return hookproof::resume(held, result, id_);
  }

 private:
  std::shared_ptr<Recorder> recorder_;
  HookId id_;
  Shape shape_;
};

}  // namespace hookproof
