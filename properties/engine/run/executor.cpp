#include "properties/engine/run/executor.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include "properties/engine/subject/attempt.h"

namespace hookproof {
namespace {

/// `list` also looks up the names that this many preceding operations used, registered or not.
constexpr std::size_t lookups_back = 16;
/// A backward pass costs as much as several calls. So only this many of a program's first calls
/// with gradients get one, and after those one call in this many.
constexpr std::size_t calls_per_backward = 8;

void destroy(std::unique_ptr<Subject>& subject) {
  const std::unique_ptr<Subject> going = std::move(subject);
  if (auto* inspectable = dynamic_cast<InspectableSubject*>(going.get())) inspectable->close();
}

}  // namespace

Executor::Executor(const Program& program, Library& library, const Rules& rules,
                   std::atomic<std::size_t>& heartbeat, RunStats& stats)
    : program_(program),
      library_(library),
      rules_(rules),
      stats_(stats),
      tree_(program.modules),
      recorder_(std::make_shared<Recorder>(
          &heartbeat, [this](HookId hook, OperationId id) { react(hook, id); })) {
  if (rules_.has(Feature::grad)) library_.set_grad(false);
  current_ = library_.build(make_layers(0));
}

Executor::~Executor() {
  // A subject that has failed still runs callbacks as it is destroyed. None of them may react,
  // because this object is going too.
  recorder_->begin(2 * probes_.size());
  current_.reset();
  spare_.reset();
}

Step Executor::take_step(std::size_t index, std::size_t expected_events, const StepPlan& plan,
                         const MayStay& may_stay) {
  recorder_->begin(expected_events, plan.injections);
  plan_ = &plan;
  may_stay_ = &may_stay;
  undeclared_.reset();
  wrong_gradient_.reset();
  Step step;
  const Operation* operation = program_.find(static_cast<OperationId>(index));
  if (!operation) {
    step.outcome = guarded([&] {
      destroy(current_);
      destroy(spare_);
      return true;
    });
  } else if (!plan.skipped) {
    step.outcome = attempt(*operation, static_cast<OperationId>(index));
  }
  step.events = recorder_->finish();
  if (current_) ask_about(plan.indeterminate);
  if (undeclared_) step = {std::move(step.events), Outcome::threw, *undeclared_};
  if (!operation || operation->as<Clone>() || operation->as<Drop>()) step.sort_events();
  return step;
}

std::optional<ObservedChange> Executor::left_behind(Step& step) {
  auto* inspectable = dynamic_cast<InspectableSubject*>(current_.get());
  if (!inspectable) return std::nullopt;
  ++stats_.restorations;
  std::optional<ObservedChange> found;
  const auto look = [&] {
    found = inspectable->left_behind();
    return true;
  };
  if (hookproof::attempt(look, step.message) == Outcome::threw) step.outcome = Outcome::threw;
  return found;
}

template <class Work>
Outcome Executor::guarded(const Work& work) {
  std::string cause;
  const Outcome outcome = hookproof::attempt(work, cause);
  if (outcome != Outcome::threw) return outcome;
  const bool relaxed = plan_->relaxed_from && recorder_->recorded() >= *plan_->relaxed_from;
  if (!relaxed && !undeclared_) undeclared_ = std::move(cause);
  return Outcome::threw;
}

/// An exception here is a failure even in a relaxed step. A registry must always be able to list
/// its hooks.
void Executor::ask_about(const std::vector<IndeterminateHook>& indeterminate) {
  static const StepPlan strict;
  plan_ = &strict;
  listed_.assign(indeterminate.size(), false);
  for (std::size_t i = 0; i < indeterminate.size(); ++i) {
    guarded([&] {
      const auto hooks = registry(indeterminate[i].second).list(indeterminate[i].module);
      listed_[i] = std::find(hooks.begin(), hooks.end(), indeterminate[i].hook) != hooks.end();
      return true;
    });
  }
}

Outcome Executor::attempt(const Operation& operation, OperationId id) {
  return guarded([&] { return perform(operation, id); });
}

/// No exception leaves a reaction, which may be running in a destructor.
void Executor::react(HookId hook, OperationId id) {
  const Operation& operation = *program_.find(id);
  const auto outer = std::exchange(recorder_->status, {});
  Outcome outcome = Outcome::done;
  if (program_.find(hook)->as<Add>()->spec.thread) {
    std::thread([&] {
      if (rules_.has(Feature::grad)) library_.set_grad(has_grad_);
      outcome = attempt(operation, id);
    }).join();
  } else {
    outcome = attempt(operation, id);
  }
  recorder_->status = outer;
  if (outcome == Outcome::done) return;
  note(outcome == Outcome::refused ? EventKind::refused : EventKind::caught, operation.module,
       no_hook, id);
}

bool Executor::perform(const Operation& operation, OperationId id) {
  const ModuleId module = operation.module;
  bool accepted = true;
  std::visit(
      Overloaded{
          [&](const Add& add) {
            accepted = registry(add.spec.second).add(module, add.name, make_probe(operation, id));
          },
          [&](const Call&) { accepted = call(operation, id, 0); },
          [&](const Remove& r) { registry(r.second).remove(module, r.name, r.recurse); },
          [&](const Reset& reset) { current_->reset(module, reset.recurse); },
          [&](const Context& context) { current_->context(module, context.name); },
          [&](const List&) { list(operation, id); },
          [&](const Reload&) {
            if (!current_->reload(module)) note(EventKind::drift, module);
          },
          [&](const Grad& grad) { library_.set_grad(has_grad_ = grad.on); },
          [&](const Clone& action) { clone(action.saved); },
          [&](const Swap&) {
            if (!spare_) return;
            std::swap(current_, spare_);
            std::swap(current_layers_, spare_layers_);
            side_ ^= side_bit;
          },
          [&](const Drop&) { drop(); },
          [&](const Collect&) { collect(); },
          [](const Fail&) {},  // The reference plans the exception, and the Recorder throws it.
          [](const Statement&) { throw std::logic_error("the executor was given a statement"); },
      },
      operation.action);
  return accepted;
}

bool Executor::call(const Operation& operation, OperationId id, std::size_t scopes_entered) {
  if (scopes_entered == operation.nested.size()) {
    const CallResult result =
        current_->call(operation.module, call_input(id, operation.as<Call>()->kwargs));
    note(EventKind::output, operation.module, no_hook, result.value);
    if (recorder_->status.skipped) return true;
    ++stats_.twin_comparisons;
    if (!result.equals_twin) note(EventKind::drift, operation.module);
    if (result.equals_twin && !recorder_->status.gradless) check_gradients();
    return true;
  }
  const Operation& opener = operation.nested[scopes_entered].operation;
  bool accepted = true;
  const auto body = [&] { accepted = call(operation, id, scopes_entered + 1); };
  if (const std::string* context = opener.context_name()) {
    current_->in_context(opener.module, *context, body);
    return accepted;
  }
  const Probe probe = make_probe(opener, nested_id(id, scopes_entered));
  return registry(opener.second()).with_hook(opener.module, *opener.hook_name(), probe, body) &&
         accepted;
}

void Executor::check_gradients() {
  auto* inspectable = dynamic_cast<InspectableSubject*>(current_.get());
  const std::size_t number = calls_with_gradients_++;
  if (!inspectable || (number >= calls_per_backward && number % calls_per_backward != 0)) return;
  ++stats_.backward_passes;
  if (!wrong_gradient_) wrong_gradient_ = inspectable->wrong_gradient();
}

void Executor::list(const Operation& operation, OperationId id) {
  Subject& subject = registry(operation.second());
  const ModuleId module = operation.module;
  const std::vector<HookId> hooks = subject.list(module);
  for (const HookId hook : hooks) note(EventKind::listed, module, hook);
  if (!rules_.of(operation.second()).features.has(Feature::find)) return;

  std::set<std::string_view> asked;
  for (const HookId hook : hooks) {
    const Operation* add = program_.find(hook);
    if (!add || !add->as<Add>()) continue;
    const std::string& name = *add->hook_name();
    asked.insert(name);
    if (subject.find(module, name) != hook) {
      throw std::runtime_error("'" + name + "' is listed, but lookup does not give it");
    }
  }
  const std::size_t step = top_index(id);
  for (std::size_t i = step - std::min(step, lookups_back); i < step; ++i) {
    const std::string* name = program_.operations[i].hook_name();
    if (!name || !asked.insert(*name).second) continue;
    if (const auto hook = subject.find(module, *name)) note(EventKind::listed, module, *hook);
  }
}

void Executor::clone(bool saved) {
  destroy(spare_);
  spare_layers_ = current_layers_;
  auto copy = current_->clone(make_layers(side_ ^ side_bit), saved);
  spare_ = std::exchange(current_, std::move(copy));
  side_ ^= side_bit;
}

void Executor::drop() {
  destroy(current_);
  current_ = std::move(spare_);
  current_layers_ = spare_layers_;
  side_ = current_ ? side_ ^ side_bit : 0;
  if (!current_) current_ = library_.build(make_layers(0));
}

void Executor::collect() {
  std::vector<Event> leaks;
  const auto look = [&] {
    leaks.clear();
    std::erase_if(probes_, [](const auto& probe) { return probe.second.expired(); });
    std::erase_if(layers_, [](const auto& set) {
      return std::ranges::all_of(set.second, [](const auto& layer) { return layer.expired(); });
    });
    for (const auto& [module, probe] : probes_) {
      const auto data = probe.lock();
      if (data && !(*may_stay_)(data->id)) leaks.push_back({EventKind::leak, module, data->id});
    }
    for (const auto& [set, layers] : layers_) {
      if (set == current_layers_ || (spare_ && set == spare_layers_)) continue;
      for (const auto& layer : layers) {
        if (const auto data = layer.lock()) leaks.push_back({EventKind::leak, data->module});
      }
    }
  };
  look();
  if (leaks.empty()) return;
  library_.collect();
  look();
  for (const Event& leak : leaks) recorder_->record(leak);
}

Probe Executor::make_probe(const Operation& operation, OperationId id) {
  auto data = std::make_shared<const detail::ProbeData>(
      detail::ProbeData{recorder_, id, operation.as<Add>()->spec});
  probes_.emplace_back(operation.module | side_, data);
  return Probe(std::move(data));
}

std::vector<Layer> Executor::make_layers(ModuleId side) {
  current_layers_ = sets_made_++;
  auto& watched = layers_[current_layers_];
  std::vector<Layer> layers;
  layers.reserve(tree_.size());
  auto ties = ties_of(program_.modules);
  for (ModuleId id = 0; id < tree_.size(); ++id) {
    // The entry of a `share` is nobody's child and never used, so it gets the cheapest kind.
    const Module& module = program_.modules[id];
    auto data = std::make_shared<const detail::LayerData>(detail::LayerData{
        recorder_, id | side, module.shares ? ModuleKind::sequential : module.kind,
        tree_.children(id), std::move(ties[id])});
    watched.emplace_back(data);
    layers.emplace_back(std::move(data));
  }
  return layers;
}

void Executor::note(EventKind kind, ModuleId module, HookId hook, Value value) {
  recorder_->record({kind, module | side_, hook, value});
}

}  // namespace hookproof
