// The one interface between the runner and a family of lines: expect a step, perform it, compare.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "hookproof/adapter.h"
#include "model/program/failure.h"
#include "properties/engine/run/run_stats.h"
#include "properties/engine/run/signals.h"
#include "properties/engine/run/trigger.h"
#include "properties/engine/run/twin_cache.h"

namespace hookproof {

/// Lets another process see how far a run has come.
struct Progress {
  /// The number of steps that have begun. It is zero while the modules are being built.
  std::atomic<std::size_t> steps = 0;
  /// Rises with each step and each event.
  std::atomic<std::size_t> heartbeat = 0;
  /// One more than Verdict::known, or zero.
  std::atomic<std::size_t> known = 0;
  RankProgress ranks{};

  void begin(std::size_t step) {
    steps.store(step + 1, std::memory_order_relaxed);
    heartbeat.fetch_add(1, std::memory_order_relaxed);
  }
};

struct RunOptions {
  std::span<const Trigger> triggers{};
  /// Keeps the subject's steps in Verdict::trace.
  bool trace = false;
  TwinCache* twins = nullptr;
  SignalCollector* collector = nullptr;
};

/// One program's model and one fresh subject, which take the program's steps together. Steps are
/// taken in order, and the step after the last operation destroys the modules.
class Lockstep {
 public:
  virtual ~Lockstep() = default;

  /// Builds the subject. Without this call the model runs alone, and only expect() and count() may
  /// be used.
  virtual void start(Library& library, Progress& progress) = 0;
  /// Returns what the model predicts, and calls `on_trigger` for each trigger that the step meets.
  /// Throws LimitError.
  virtual Step expect(std::size_t step) = 0;
  /// Has the subject take the step that was just expected, and returns what happened.
  virtual Step perform(std::size_t step) = 0;
  /// Adds what an operation exercised to `stats`.
  virtual void count(std::size_t step, const Step& actual) = 0;
  /// Returns a failure if the subject was wrong. No further step may be taken after that.
  virtual std::optional<Failure> compare(std::size_t step, Step expected, Step actual) = 0;

  std::function<void(const Trigger&)> on_trigger = [](const Trigger&) {};
  RunStats stats;
};

/// All arguments must outlive the result.
std::unique_ptr<Lockstep> make_probe_lockstep(const Program& program, const Rules& rules,
                                              const RunOptions& options);
std::unique_ptr<Lockstep> make_statement_lockstep(const Program& program, const Rules& rules,
                                                  const RunOptions& options);

}  // namespace hookproof
