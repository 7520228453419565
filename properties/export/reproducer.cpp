#include "properties/export/reproducer.h"

#include "model/chain/reference.h"
#include "properties/engine/search/finding.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

Detail detail_for(const Failure& failure) {
  switch (failure.symptom) {
    case Symptom::worded: return failure.law == Law::grad ? Detail::gradient : Detail::leftover;
    case Symptom::wrong_value: return Detail::value;
    case Symptom::wrong_state: return Detail::state;
    case Symptom::wrong_grad_mode: return Detail::grad;
    case Symptom::drifted: return Detail::tensor;
    case Symptom::leaked: return Detail::leak;
    default: return Detail::none;
  }
}

std::optional<std::string> log_line(const Reproducer& reproducer, const Event& event) {
  const Program& program = reproducer.program;
  const Detail detail = reproducer.detail;
  if (event.kind == EventKind::output && detail != Detail::value) return std::nullopt;
  if (event.kind == EventKind::forward && reproducer.is_bare) return std::nullopt;
  std::string line(event_kind_names[static_cast<std::size_t>(event.kind)]);
  // A test asserts these two where they happen.
  if (event.kind == EventKind::refused || event.kind == EventKind::caught) return std::nullopt;
  if (event.kind != EventKind::output && !reproducer.is_bare)
    line += " " + describe_module(program, event.module);
  if (event.hook != no_hook) {
    line += " " + *program.find(event.hook)->hook_name();
  } else if (detail == Detail::value) {
    line += " " + std::to_string(positional_of(event.value));
    if (keyword_of(event.value) != 0) line += " " + std::to_string(keyword_of(event.value));
  }
  if (detail == Detail::state && event.state != StateSeen{}) {
    line += " " + describe_context(program, event.state) + "#" + std::to_string(event.state.uses);
  }
  if (detail == Detail::grad && event.grad) line += " grad";
  return line;
}

struct DryRun {
  std::vector<std::optional<std::vector<std::string>>> logs;
  std::set<Injection> injections;
  std::set<OperationId> skipped;
  std::map<OperationId, Outcome> outcomes;
  std::optional<HookId> indeterminate_hook;
};

/// Runs the reference alone, with every indeterminate hook either kept or removed.
DryRun dry_run(const Reproducer& reproducer, const Rules& rules, bool kept) {
  const Program& program = reproducer.program;
  DryRun result;
  Reference reference(program.modules, rules);
  for (OperationId id = 0; id <= program.operations.size(); ++id) {
    const Step step = program.find(id) ? reference.apply(*program.find(id)) : reference.destroy();
    const StepPlan& plan = reference.plan();
    result.injections.insert(plan.injections.begin(), plan.injections.end());
    if (plan.skipped) result.skipped.insert(id);
    std::vector<std::string> log;
    for (const Event& event : step.events) {
      if (auto line = log_line(reproducer, event)) log.push_back(std::move(*line));
      if (event.kind == EventKind::refused) result.outcomes[event.value] = Outcome::refused;
      if (event.kind == EventKind::caught) result.outcomes[event.value] = Outcome::failed;
    }
    if (step.outcome != Outcome::done) result.outcomes[id] = step.outcome;
    result.logs.push_back(plan.relaxed_from ? std::nullopt : std::optional(std::move(log)));
    for (const IndeterminateHook& hook : plan.indeterminate) {
      reference.settle(hook, kept);
      result.indeterminate_hook = hook.hook;
    }
  }
  return result;
}

void leave_out_unplayed(Reproducer& reproducer, const std::set<Injection>& injections) {
  for_each_operation(reproducer.program, [&](Operation& operation, OperationId id) {
    if (operation.as<Fail>() &&
        !injections.contains({Injection::Kind::module_throws, operation.module})) {
      reproducer.left_out.insert(id);
    }
    Add* add = operation.as<Add>();
    if (!add) return;
    for (const Point point : throwing_points) {
      if (!injections.contains({Injection::Kind::hook_throws, id, point}))
        add->spec.set_throw(point, false);
    }
    for (std::size_t i = 0; i < operation.nested.size(); ++i) {
      if (!injections.contains(
              {Injection::Kind::reaction, nested_id(id, i), operation.nested[i].point})) {
        reproducer.left_out.insert(nested_id(id, i));
      }
    }
  });
}

}  // namespace

Program ExportRequest::program() const {
  return failure ? up_to_failure(source.program, *failure, rules) : source.program;
}

std::string ExportRequest::heading() const {
  if (!failure) return "This passes on " + tested + ".";
  return describe_failure(source, *failure) + (is_test() ? "" : "\nSeen on " + tested + ".");
}

Program with_visible_hooks(Program program) {
  if (std::ranges::none_of(program.operations, [](auto& line) { return line.template as<Call>(); }))
    return program;
  for_each_operation(program, [](Operation& operation, OperationId) {
    Add* add = operation.as<Add>();
    if (add && add->spec.around == Around::none && !add->spec.post && !add->spec.always)
      add->spec.pre = true;
  });
  return program;
}

bool can_be_bare(const ExportRequest& request) {
  if (!request.failure || request.failure->symptom == Symptom::wrong_module) return false;
  const Detail detail = detail_for(*request.failure);
  bool needs_layers = detail != Detail::none && detail != Detail::state && detail != Detail::leak;
  for_each_operation(request.source.program, [&](const Operation& operation, OperationId) {
    needs_layers |= operation.as<Fail>() || operation.as<Clone>() ||
                    (operation.as<Call>() && operation.as<Call>()->kwargs);
  });
  return !needs_layers && (request.failure->symptom == Symptom::abnormal_end ||
                           request.failure->actual_event.kind != EventKind::forward);
}

Reproducer make_reproducer(const ExportRequest& request, bool is_bare) {
  const std::optional<Failure>& failure = request.failure;
  Reproducer result;
  result.program = request.program();
  result.is_bare = is_bare;
  result.detail = failure ? detail_for(*failure) : Detail::value;
  if (failure && result.detail == Detail::leak && failure->actual_event.hook != no_hook) {
    result.leaked_hook = failure->actual_event.hook;
  }
  const DryRun kept = dry_run(result, request.rules, true);
  const DryRun removed = dry_run(result, request.rules, false);
  result.left_out = kept.skipped;
  result.outcomes = kept.outcomes;
  leave_out_unplayed(result, kept.injections);

  result.checks.resize(failure ? failure->step + 1 : result.program.operations.size());
  for (std::size_t i = failure ? failure->step : 0; i < result.checks.size(); ++i) {
    const bool doubtful = kept.logs[i] != removed.logs[i];
    if (doubtful && !failure) continue;
    result.checks[i] = {kept.logs[i], doubtful ? removed.logs[i] : std::nullopt};
    if (doubtful) result.indeterminate_hook = kept.indeterminate_hook;
  }
  return result;
}

}  // namespace hookproof
