#include "properties/report/describe.h"

#include <algorithm>

#include "model/format.h"

namespace hookproof {
namespace {

std::string module_name(const Source& source, ModuleId module) {
  const auto& modules = source.program.modules;
  return module < modules.size() ? format_path(modules, module) : "?";
}

/// With its line, where the module has had several hooks of that name.
std::string hook_name(const Source& source, HookId hook) {
  const auto& operations = source.program.operations;
  const Add* add = hook < operations.size() ? operations[hook].as<Add>() : nullptr;
  if (!add) return "?";
  const auto namesakes =
      std::count_if(operations.begin(), operations.end(), [&](const auto& other) {
        return other.module == operations[hook].module && other.template as<Add>() &&
               *other.hook_name() == add->name;
      });
  if (namesakes == 1) return add->name;
  return add->name + "[line " + std::to_string(source.operation_positions[hook].line) + "]";
}

std::string context_name(const Source& source, StateSeen state) {
  for (const Operation& operation : source.program.operations) {
    const std::string* name = operation.context_name();
    if (name && digest(*name) == state.context) return *name;
  }
  return "?";
}

std::string state_phrase(const Source& source, StateSeen state) {
  if (state == StateSeen{}) return "no context";
  return "context " + context_name(source, state) + " on use " + std::to_string(state.uses);
}

std::string kind_name(const Event& event) {
  return std::string(event_kind_names[static_cast<std::size_t>(event.kind)]);
}

std::string event_phrase(const Source& source, const Event& event) {
  const std::string module = module_name(source, event.module);
  if (event.hook == no_hook) return "the " + kind_name(event) + " of " + module;
  std::string hook = "hook " + hook_name(source, event.hook) + " on " + module;
  if (event.kind == EventKind::listed) return hook;
  return "the " + kind_name(event) + " callback of " + hook;
}

std::string did(const Event& event) {
  return event.kind == EventKind::listed ? " was listed" : " ran";
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string symptom_phrase(const Source& source, const Failure& failure) {
  const Violation& v = failure.violation;
  const auto actual = [&] { return event_phrase(source, v.actual); };
  switch (v.symptom) {
    case Symptom::abnormal_end: return "the subject " + describe_outcome(failure.actual);
    case Symptom::wrongly_accepted: return "a name that is in use was accepted again";
    case Symptom::wrongly_refused: return "a name that is free was refused";
    case Symptom::refused_hook_ran:
      return actual() + did(v.actual) + ", though its add was refused";
    case Symptom::removed_hook_ran: return actual() + did(v.actual) + " after the hook was removed";
    case Symptom::miscounted:
      return actual() + did(v.actual) + " " + counted(v.actual_count, "time") + " instead of " +
             with_commas(v.expected_count);
    case Symptom::misordered: return actual() + " came before " + event_phrase(source, v.expected);
    case Symptom::wrong_module:
      return event_phrase(source, v.expected) + " was handed " +
             module_name(source, v.actual.module);
    case Symptom::wrong_state:
      return actual() + " saw " + state_phrase(source, v.actual.state) + " instead of " +
             state_phrase(source, v.expected.state);
    case Symptom::wrong_value:
      return actual() + " did not get the value that the step before it passed on";
    case Symptom::drifted: break;
  }
  return "the output tensor differs from that of the same layers without hooks";
}

}  // namespace

std::string describe_event(const Source& source, const Event& event) {
  std::string text = kind_name(event) + " " + module_name(source, event.module);
  if (event.hook != no_hook) text += " " + hook_name(source, event.hook);
  constexpr std::array with_value{EventKind::pre, EventKind::around, EventKind::post,
                                  EventKind::forward, EventKind::output};
  if (std::find(with_value.begin(), with_value.end(), event.kind) != with_value.end()) {
    text += " (" + std::to_string(event.value) + ")";
  }
  if (event.state != StateSeen{}) {
    text += " state " + context_name(source, event.state) + " #" + std::to_string(event.state.uses);
  }
  return text;
}

std::string describe_outcome(const Step& step) {
  if (step.outcome == Outcome::refused) return "refused";
  return (step.outcome == Outcome::threw ? "threw " : "") + first_line(step.message);
}

std::string describe_failure(const Source& source, const Failure& failure) {
  const std::string phrase = symptom_phrase(source, failure);
  return "Law `" + std::string(law_name(failure.violation.law)) + "` is broken: " + phrase +
         (phrase.ends_with('.') ? "" : ".");
}

std::string counted(std::size_t count, const std::string& noun) {
  return with_commas(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string with_commas(std::size_t number) {
  std::string text = std::to_string(number);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

}  // namespace hookproof
