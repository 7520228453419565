// Performs probe-hook operations on a library's subjects, and reports what happened. It never sees
// which events are expected.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookproof/adapter.h"
#include "model/program/rules.h"
#include "model/program/tree.h"
#include "properties/engine/run/run_stats.h"
#include "properties/engine/subject/inspectable.h"
#include "properties/engine/subject/recorder.h"

namespace hookproof {

class Executor {
 public:
  /// Builds the modules. All arguments must outlive it.
  Executor(const Program& program, Library& library, const Rules& rules,
           std::atomic<std::size_t>& heartbeat, RunStats& stats);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Performs the operation at `index`, or destroys the modules if `index` is past the last one.
  /// `may_stay` says whether `collect` may find a hook in memory. An exception in a part of the
  /// step that `plan` relaxes leaves no message.
  using MayStay = std::function<bool(HookId)>;
  Step take_step(std::size_t index, std::size_t expected_events, const StepPlan& plan,
                 const MayStay& may_stay);
  /// Says for each of that step's indeterminate hooks whether the registry listed it afterwards.
  [[nodiscard]] const std::vector<bool>& listed() const { return listed_; }

  /// Returns the first gradient of that step that differed from the twin's.
  [[nodiscard]] const std::optional<ObservedChange>& wrong_gradient() const {
    return wrong_gradient_;
  }
  /// Inspects the modules when no hook is left. An exception becomes the outcome of `step`.
  std::optional<ObservedChange> left_behind(Step& step);

 private:
  Outcome attempt(const Operation& operation, OperationId id);
  template <class Work>
  Outcome guarded(const Work& work);
  void ask_about(const std::vector<IndeterminateHook>& indeterminate);
  void react(HookId hook, OperationId id);
  /// Returns false if the operation was refused.
  bool perform(const Operation& operation, OperationId id);
  bool call(const Operation& operation, OperationId id, std::size_t scopes_entered);
  void list(const Operation& operation, OperationId id);
  void check_gradients();
  void clone(bool saved);
  void drop();
  void collect();

  Subject& registry(bool second) { return second ? current_->second() : *current_; }
  Probe make_probe(const Operation& operation, OperationId id);
  std::vector<Layer> make_layers(ModuleId side);
  void note(EventKind kind, ModuleId module, HookId hook = no_hook, Value value = 0);

  const Program& program_;
  Library& library_;
  const Rules& rules_;
  RunStats& stats_;
  ModuleTree tree_;
  std::shared_ptr<Recorder> recorder_;

  ModuleId side_ = 0;
  bool has_grad_ = false;
  std::unique_ptr<Subject> current_;
  std::unique_ptr<Subject> spare_;

  /// Every probe and layer that was handed out, to find leaks, until `collect` sees it gone. The
  /// layers are kept in numbered sets, one for each time that the modules were built or copied.
  std::vector<std::pair<ModuleId, std::weak_ptr<const detail::ProbeData>>> probes_;
  std::map<std::size_t, std::vector<std::weak_ptr<const detail::LayerData>>> layers_;
  std::size_t sets_made_ = 0;
  std::size_t current_layers_ = 0;
  std::size_t spare_layers_ = 0;

  const StepPlan* plan_ = nullptr;
  const MayStay* may_stay_ = nullptr;
  std::optional<std::string> undeclared_;
  std::vector<bool> listed_;
  std::optional<ObservedChange> wrong_gradient_;
  std::size_t calls_with_gradients_ = 0;
};

}  // namespace hookproof
