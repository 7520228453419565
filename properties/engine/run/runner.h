// The one runner: steps a program through the reference and a fresh subject, side by side, and
// stops at the first difference.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "hookproof/adapter.h"
#include "model/chain/laws.h"
#include "model/program/program.h"
#include "model/program/trace.h"
#include "properties/engine/run/run_stats.h"
#include "properties/engine/run/signals.h"
#include "properties/engine/run/trigger.h"

namespace hookproof {

struct Failure {
  /// The index of the operation, or one past the last for the modules' destruction.
  std::size_t step = 0;
  Violation violation;
  Step expected;
  Step actual;
  /// With Symptom::worded.
  std::string phrase{};

  /// It went on, or grew, until it was stopped. Each such run is slow.
  [[nodiscard]] bool is_hang_or_oom() const { return actual.outcome == Outcome::hang_or_oom; }
};

struct Verdict {
  RunStats run_stats;
  std::optional<Failure> failure;
  /// The first known bug whose trigger the run met. A failure after that says nothing new.
  std::optional<std::size_t> known;
  /// What the subject did in each step, if that was asked for.
  std::vector<Step> trace;
  /// The same for its marks.
  Signals signals;
};

/// Lets another process see how far a run has come.
struct Progress {
  /// Steps begun. Zero while the modules are being built.
  std::atomic<std::size_t> steps = 0;
  /// Rises with each step and event.
  std::atomic<std::size_t> heartbeat = 0;
  /// One more than Verdict::known, or zero.
  std::atomic<std::size_t> known = 0;
};

/// What each twin program's last line saw, by its text. It holds for one library on one device.
using TwinCache = std::unordered_map<std::string, Step>;

struct RunOptions {
  std::span<const Trigger> triggers{};
  bool trace = false;
  TwinCache* twins = nullptr;
  SignalCollector* collector = nullptr;
};

/// Throws EnvironmentError if no registry could have the library's traits.
Rules rules_of(const Library& library, const std::string& device = "cpu");

/// Runs in this process. Throws LimitError, and whatever Library::build throws.
Verdict run(const Program& program, Library& library, const Rules& rules, Progress& progress,
            const RunOptions& options = {});

}  // namespace hookproof
