#include "properties/report/describe.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "model/text/format.h"

namespace hookproof {
namespace {

/// Returns the hook's name, and adds its line number if the module has had several of that name.
std::string hook_name(const Source& source, HookId hook) {
  const Operation* add = source.program.find(hook);
  if (!add || !add->as<Add>()) return "?";
  const std::string& name = *add->hook_name();
  std::size_t namesakes = 0;
  for_each_operation(source.program, [&](const Operation& other, OperationId) {
    if (other.module == add->module && other.as<Add>() && *other.hook_name() == name) ++namesakes;
  });
  if (namesakes == 1) return name;
  return name + "[line " + std::to_string(source.operation_positions[top_index(hook)].line) +
         (hook == top_index(hook) ? "]" : ", nested]");
}

std::string state_phrase(const Source& source, StateSeen state) {
  if (state == StateSeen{}) return "no context";
  return "context " + describe_context(source.program, state) + " on use " +
         std::to_string(state.uses);
}

std::string kind_name(const Event& event) {
  return std::string(event_kind_names[static_cast<std::size_t>(event.kind)]);
}

std::string event_phrase(const Source& source, const Event& event) {
  const std::string module = describe_module(source.program, event.module);
  if (event.kind == EventKind::refused) return "a nested add on " + module;
  if (event.kind == EventKind::caught) return "a nested operation on " + module;
  if (event.kind == EventKind::leak && event.hook == no_hook) return "module " + module;
  if (event.hook == no_hook) return "the " + kind_name(event) + " of " + module;
  std::string hook = "hook " + hook_name(source, event.hook) + " on " + module;
  if (event.kind == EventKind::listed || event.kind == EventKind::leak) return hook;
  return "the " + kind_name(event) + " callback of " + hook;
}

std::string did(const Event& event) {
  if (event.kind == EventKind::refused) return " was refused";
  if (event.kind == EventKind::caught) return " threw";
  return event.kind == EventKind::listed ? " was listed" : " ran";
}

std::string symptom_phrase(const Source& source, const Failure& failure) {
  const auto actual = [&] { return event_phrase(source, failure.actual_event); };
  switch (failure.symptom) {
    case Symptom::abnormal_end: return "the subject " + describe_outcome(failure.actual);
    case Symptom::exception_lost: return "the program's exception did not reach the caller";
    case Symptom::wrongly_accepted: return "a name that is in use was accepted again";
    case Symptom::wrongly_refused: return "a name that is free was refused";
    case Symptom::refused_hook_ran:
      return actual() + did(failure.actual_event) + ", though its add was refused or failed";
    case Symptom::removed_hook_ran:
      return actual() + did(failure.actual_event) + " after the hook was removed";
    case Symptom::miscounted:
      return actual() + did(failure.actual_event) + " " + counted(failure.actual_count, "time") +
             " instead of " + with_commas(failure.expected_count);
    case Symptom::misordered:
      return actual() + " came before " + event_phrase(source, failure.expected_event);
    case Symptom::wrong_side:
      return "a clone and its original are not apart: " + actual() + did(failure.actual_event) +
             " in an operation on the other";
    case Symptom::wrong_grad_mode:
      return actual() + " ran with gradients " + (failure.actual_event.grad ? "on" : "off");
    case Symptom::leaked: return actual() + " is still in memory";
    case Symptom::wrong_module:
      return event_phrase(source, failure.expected_event) + " was handed " +
             describe_module(source.program, failure.actual_event.module);
    case Symptom::wrong_state:
      return actual() + " saw " + state_phrase(source, failure.actual_event.state) +
             " instead of " + state_phrase(source, failure.expected_event.state);
    case Symptom::wrong_value:
      return actual() + " did not get the value that the step before it passed on";
    case Symptom::worded: return failure.phrase;
    case Symptom::drifted: break;
  }
  const Operation* operation = source.program.find(static_cast<OperationId>(failure.step));
  if (operation && operation->as<Reload>()) {
    return "the saved weights differ from those of the same layers without hooks";
  }
  return "the output tensor differs from that of the same layers without hooks";
}

}  // namespace

std::string describe_module(const Program& program, ModuleId module) {
  if (without_side(module) >= program.modules.size()) return "?";
  return format_path(program.modules, without_side(module)) + (side_of(module) ? "'" : "");
}

std::string describe_context(const Program& program, StateSeen state) {
  std::string found = "?";
  for_each_operation(program, [&](const Operation& operation, OperationId) {
    const std::string* name = operation.context_name();
    if (name && digest(*name) == state.context) found = *name;
  });
  return found;
}

std::string describe_event(const Source& source, const Event& event) {
  std::string text = kind_name(event) + " " + describe_module(source.program, event.module);
  if (event.hook != no_hook) text += " " + hook_name(source, event.hook);
  constexpr std::array with_value{EventKind::pre, EventKind::around, EventKind::post,
                                  EventKind::forward, EventKind::output};
  if (std::ranges::count(with_value, event.kind) > 0) {
    text += " (" + std::to_string(positional_of(event.value));
    if (keyword_of(event.value) != 0) text += ", key=" + std::to_string(keyword_of(event.value));
    text += ")";
  }
  if (event.grad) text += " grad";
  if (event.state != StateSeen{}) {
    text += " state " + describe_context(source.program, event.state) + " #" +
            std::to_string(event.state.uses);
  }
  return text;
}

std::string describe_observation(const Observation& observation) {
  return observation.kind + (observation.about.empty() ? "" : " " + observation.about) + ": " +
         observation.value;
}

std::string describe_outcome(const Step& step) {
  if (step.outcome == Outcome::refused) return "refused";
  if (step.outcome == Outcome::failed) return "threw the program's exception";
  if (step.outcome == Outcome::threw && step.message.empty()) return "threw";
  return (step.outcome == Outcome::threw ? "threw " : "") + first_line(step.message);
}

std::string describe_failure(const Source& source, const Failure& failure) {
  const std::string phrase = symptom_phrase(source, failure);
  return "Law `" + std::string(law_name(failure.law)) + "` is broken: " + phrase +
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

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }));
}

std::string in_hex(std::size_t number, int digits) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(digits) << number;
  return text.str();
}

std::vector<std::string> split_at(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace hookproof
