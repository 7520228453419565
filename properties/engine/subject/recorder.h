// All Layers and Probes of one run report to one Recorder. It collects their events, and performs
// the reactions and throws the exceptions that the reference has planned for the step.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "hookproof/adapter.h"
#include "model/program/step_plan.h"
#include "model/program/trace.h"

namespace hookproof {

class Recorder {
 public:
  using React = std::function<void(HookId, OperationId)>;

  /// `heartbeat`, if given, is incremented on each event and must outlive the last event.
  explicit Recorder(std::atomic<std::size_t>* heartbeat = nullptr, React react = {})
      : heartbeat_(heartbeat), react_(std::move(react)) {}

  void begin(std::size_t expected_events, std::vector<Injection> injections = {});
  std::vector<Event> finish() { return std::exchange(events_, {}); }
  [[nodiscard]] std::size_t recorded() const { return events_.size(); }

  /// Throws once an operation has far more events than expected, to stop a registry that loops.
  void record(const Event& event);
  /// Records a callback's event, and then throws or reacts if that is planned.
  void callback(const Event& event, Point point);
  void forward(const Event& event);

  /// What the innermost operation in progress has seen.
  struct Status {
    bool skipped = false;    ///< A hook has skipped its inner layers.
    bool gradless = false;   ///< A forward has run with gradients off.
    bool unwinding = false;  ///< A PlannedError is on its way.
  };
  Status status;

 private:
  bool take(const Injection& injection);
  [[noreturn]] void fail();

  std::atomic<std::size_t>* heartbeat_;
  React react_;
  std::vector<Event> events_;
  std::vector<Injection> injections_;
  std::size_t room_ = 0;
};

struct detail::LayerData {
  std::shared_ptr<Recorder> recorder;
  ModuleId module;  ///< Includes the side bit.
  ModuleKind kind;
  std::vector<ModuleId> children;
  std::vector<ModuleId> ties{};
};

struct detail::ProbeData {
  std::shared_ptr<Recorder> recorder;
  HookId id;
  HookSpec spec;
};

}  // namespace hookproof
