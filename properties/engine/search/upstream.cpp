#include "properties/engine/search/upstream.h"

#include <algorithm>

#include "model/text/line.h"
#include "properties/engine/run/avoid.h"

namespace hookproof {
namespace {

/// With a network, it leaves out the toggles that have to be there because another needs them.
std::size_t toggles_in(const Program& program, const NetworkInfo* network = nullptr) {
  Words names;
  for (const Operation& line : program.operations) names.insert((*line.as<Statement>())["toggle"]);
  for (const std::string& name : Words(names)) {
    const ToggleInfo* toggle = network ? network->toggle(name) : nullptr;
    for (const std::string& needed : toggle ? toggle->needs : Words{}) names.erase(needed);
  }
  return names.size() - names.count("");
}

/// Returns the address for a comment that is only a reference such as `huggingface/peft#2018`.
std::string thread_in(const Source& source) {
  for (const Comment& comment : source.comments) {
    const std::vector<std::string_view> words = split(comment.text);
    const std::size_t mark = words.size() == 1 ? words[0].find('#') : std::string::npos;
    if (mark == std::string::npos) continue;
    return "https://github.com/" + std::string(words[0]).replace(mark, 1, "/issues/");
  }
  return "";
}

void add_witness(UpstreamCause& cause, const Witness& witness) {
  if (cause.thread.empty()) cause.thread = thread_in(witness.source);
  if (const auto workaround = find_note(witness.source, "workaround")) {
    cause.workaround = *workaround;
    cause.file = witness.file;
  }
  cause.toggles = std::max(cause.toggles, toggles_in(witness.source.program));
  for (const std::string& text : find_notes(witness.source, "anywhere")) {
    // The kinds of failure follow `fact:`, with commas between them.
    const std::string trigger = text.substr(0, text.rfind(" fact:"));
    std::string kinds = text.substr(text.rfind(':') + 1);
    std::ranges::replace(kinds, ',', ' ');
    for (const std::string_view kind : split(kinds)) {
      cause.triggers.push_back(kind == "exception"
                                   ? parse_trigger(trigger, true)
                                   : parse_excuse(trigger + " fact:" + std::string(kind), true));
    }
  }
}

}  // namespace

bool UpstreamCause::is_general() const {
  const auto is_class = [](const auto& tag) { return tag.first.starts_with("class="); };
  return std::ranges::none_of(
      triggers, [&](const Trigger& each) { return std::ranges::any_of(each.tags, is_class); });
}

std::vector<Trigger> UpstreamCause::excuses() const {
  std::vector<Trigger> found = triggers;
  std::erase_if(found, [](const Trigger& trigger) {
    const Syntax& line = syntaxes()[trigger.syntax.value_or(0)];
    return !trigger.excuses || !(line.is_read_only || line.network_line == NetworkLine::cycle);
  });
  return found;
}

Upstream::Upstream(const std::vector<Witness>& witnesses, const Versions& installed,
                   const std::vector<std::string>& accepted) {
  Words names;
  for (const Witness& witness : witnesses) {
    if (find_note(witness.source, "anywhere")) names.insert(witness.cause);
    if (should_be_fixed(witness.source, installed)) continue;
    const auto found = std::ranges::find(causes_, witness.cause, &UpstreamCause::name);
    add_witness(found == causes_.end() ? causes_.emplace_back(witness.cause, witness.file) : *found,
                witness);
  }
  for (const std::string& word : accepted) {
    if (word != "all" && !names.contains(word)) {
      throw std::invalid_argument("--accept takes `all` or a known cause, not " +
                                  hookproof::quoted(word) + ". The causes are " + joined(names));
    }
    for (UpstreamCause& cause : causes_) cause.is_accepted |= word == "all" || word == cause.name;
  }
}

const UpstreamCause* Upstream::named(const std::string& name) const {
  const auto found = std::ranges::find(causes_, name, &UpstreamCause::name);
  return found == causes_.end() ? nullptr : &*found;
}

std::map<std::string, std::vector<Trigger>> Upstream::general_excuses() const {
  std::map<std::string, std::vector<Trigger>> found;
  for (const UpstreamCause& cause : causes_) {
    if (cause.is_accepted && cause.is_general()) found[cause.name] = cause.excuses();
  }
  return found;
}

const UpstreamCause* Upstream::cause_of(const Finding& shrunk, const Rules& rules) const {
  if (!rules.network() || !shrunk.program.earlier.empty()) return nullptr;
  const Program program = up_to_failure(shrunk.program, shrunk.failure, rules);
  // Shrinking has put back each switch that the fault does not need.
  const bool needs_a_switch =
      !shrunk.cut_short && program.operations.front().keyword() == "configure";
  const auto holds = [&](const Trigger& trigger) {
    const auto names = [&](std::string_view start) {
      return std::ranges::any_of(trigger.tags,
                                 [&](auto& tag) { return tag.first.starts_with(start); });
    };
    if (needs_a_switch && names("class=") && !names("set:")) return false;
    const Trigger as_obstacle{.syntax = trigger.syntax, .tags = trigger.tags};
    const auto is_another_class = [&](const auto& tag) {
      return tag.second && tag.first.starts_with("class=") &&
             !rules.network()->traits.contains(tag.first);
    };
    // There are hundreds of triggers for classes, and running the oracle for each would be slow.
    return trigger.observation == shrunk.failure.wrong_kind() &&
           std::ranges::none_of(trigger.tags, is_another_class) &&
           meets(program, rules, {&as_obstacle, 1});
  };
  const auto found = std::ranges::find_if(causes_, [&](const UpstreamCause& cause) {
    return toggles_in(program, rules.network()) <= cause.toggles &&
           std::ranges::any_of(cause.triggers, holds);
  });
  return found == causes_.end() ? nullptr : &*found;
}

}  // namespace hookproof
