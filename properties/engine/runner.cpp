#include "properties/engine/runner.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "model/reference.h"

namespace hookproof {
namespace {

/// `list` also looks up the names that this many preceding operations used, registered or not.
constexpr std::size_t lookups_back = 16;

class Run {
 public:
  Run(const Program& program, Library& library, Progress& progress)
      : program_(program),
        progress_(progress),
        reference_(program.modules, library.dialect()),
        recorder_(std::make_shared<Recorder>(&progress.pulse)),
        subject_(library.build(program.modules, recorder_)) {}

  Verdict finish() && {
    while (step_ <= program_.operations.size() && !verdict_.failure) take_step();
    // A failed subject still fires callbacks as it is destroyed.
    recorder_->begin(program_.operations.size());
    subject_.reset();
    return std::move(verdict_);
  }

 private:
  void take_step() {
    const bool last = step_ == program_.operations.size();
    const Operation* operation = last ? nullptr : &program_.operations[step_];
    Step expected = last ? reference_.destroy() : reference_.apply(*operation);
    Step actual = observe(operation, expected.events.size());
    if (operation) verdict_.coverage.count(program_, reference_, *operation, actual);
    if (const auto violation = judge(reference_, operation, expected, actual)) {
      verdict_.failure = {step_, *violation, std::move(expected), std::move(actual)};
    }
    ++step_;
  }

  Step observe(const Operation* operation, std::size_t expected_events) {
    progress_.steps.store(step_ + 1, std::memory_order_relaxed);
    progress_.pulse.fetch_add(1, std::memory_order_relaxed);
    recorder_->begin(expected_events);
    Step actual;
    try {
      if (!operation) {
        subject_.reset();
      } else if (!perform(*operation)) {
        actual.outcome = Outcome::refused;
      }
    } catch (const std::exception& error) {
      actual = {{}, Outcome::threw, error.what()};
    } catch (...) {
      actual = {{}, Outcome::threw, "an exception of unknown type"};
    }
    actual.events = recorder_->finish();
    if (!operation) {
      std::sort(actual.events.begin(), actual.events.end(),
                [](const Event& a, const Event& b) { return a.hook < b.hook; });
    }
    return actual;
  }

  /// False if the operation was refused.
  bool perform(const Operation& operation) {
    const ModuleId module = operation.module;
    bool accepted = true;
    std::visit(Overloaded{
                   [&](const Add& add) {
                     const Probe probe(recorder_, static_cast<HookId>(step_), add.shape);
                     accepted = subject_->add(module, add.name, probe);
                   },
                   [&](const Remove& r) { subject_->remove(module, r.name, r.recurse); },
                   [&](const Reset& reset) { subject_->reset(module, reset.recurse); },
                   [&](const Context& context) { subject_->context(module, context.name); },
                   [&](const Call&) { call(module); },
                   [&](const List&) { list(module); },
               },
               operation.action);
    return accepted;
  }

  void call(ModuleId module) {
    const CallResult result = subject_->call(module, call_input(step_));
    recorder_->record({EventKind::output, module, no_hook, result.value});
    if (recorder_->skipped()) return;
    ++verdict_.coverage.twin_comparisons;
    if (!result.equals_twin) recorder_->record({EventKind::drift, module});
  }

  void list(ModuleId module) {
    const auto look_up = [&](const std::string& name) {
      const auto hook = subject_->find(module, name);
      if (hook) recorder_->record({EventKind::listed, module, *hook});
      return hook.has_value();
    };
    std::vector<std::string> asked = subject_->names(module);
    for (const std::string& name : asked) {
      if (!look_up(name)) throw std::runtime_error("'" + name + "' is listed, but lookup fails");
    }
    for (std::size_t i = step_ - std::min(step_, lookups_back); i < step_; ++i) {
      const std::string* name = program_.operations[i].hook_name();
      if (!name || std::find(asked.begin(), asked.end(), *name) != asked.end()) continue;
      asked.push_back(*name);
      look_up(*name);
    }
  }

  const Program& program_;
  Progress& progress_;
  Reference reference_;
  std::shared_ptr<Recorder> recorder_;
  std::unique_ptr<Subject> subject_;
  std::size_t step_ = 0;
  Verdict verdict_;
};

}  // namespace

Verdict run(const Program& program, Library& library, Progress& progress) {
  progress.steps = 0;
  return Run(program, library, progress).finish();
}

}  // namespace hookproof
