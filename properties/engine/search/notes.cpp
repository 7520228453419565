#include "properties/engine/search/notes.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <map>
#include <sstream>
#include <stdexcept>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "model/text/line.h"
#include "model/text/upgrade.h"

namespace hookproof {
namespace {

/// The rest of a longer signature is replaced by its digest.
constexpr std::size_t longest_signature_bytes = 160;
constexpr std::string_view spaces = " \t";

std::string_view trimmed(std::string_view text, std::string_view leading = spaces) {
  text.remove_prefix(std::min(text.find_first_not_of(leading), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

/// What follows a comment's first word.
struct Note {
  std::string_view text;
  bool has_colon = false;
  /// The comment has a line to itself, one `#`, and the colon straight after the key.
  bool is_regular = false;
};

std::optional<Note> read_note(const Comment& comment, std::string_view key) {
  const std::string_view text = trimmed(comment.text, "# \t");
  if (!is_keyword(text.substr(0, key.size()), key)) return std::nullopt;
  const std::string_view after = text.substr(key.size());
  const std::string_view rest = trimmed(after);
  if (!rest.starts_with(':')) return rest == after ? std::nullopt : std::optional(Note{rest});
  return Note{trimmed(rest.substr(1)), true,
              after.starts_with(':') && !comment.follows_words && text == trimmed(comment.text)};
}

/// An ordinary sentence may begin with "when" too. So an irregular comment that cannot be read as a
/// trigger is an error only if it goes on with a kind of action and has a colon.
bool is_meant_as_trigger(const Note& note) {
  const std::string first(note.text.substr(0, note.text.find_first_of(spaces)));
  const bool has_action =
      index_of(first, action_kind_names) || find_syntax(first) || StockReader::knows(first);
  return note.is_regular ||
         (has_action && (note.has_colon || note.text.find(':') < note.text.find(": ")));
}

std::string events_of(const Program& program, const Step& step) {
  std::string text;
  for (const Event& event : step.events) {
    const ModuleId module = without_side(event.module);
    text.append(", ").append(event_kind_names[static_cast<std::size_t>(event.kind)]).append(" ");
    text += module < program.modules.size() ? format_path(program.modules, module) : "?";
    if (side_of(event.module) != 0) text += "'";
    const Operation* add = event.hook == no_hook ? nullptr : program.find(event.hook);
    if (add && add->hook_name()) text += " " + *add->hook_name();
    if (event.value != 0) text += " " + std::to_string(event.value);
    if (event.state.uses > 0) text += " use " + std::to_string(event.state.uses);
    if (event.grad) text += " grad";
  }
  return text;
}

std::string ending_of(const Step& step) {
  switch (step.outcome) {
    case Outcome::done: return "";
    case Outcome::refused: return ", refused";
    case Outcome::failed: return ", caught";
    case Outcome::crashed: return ", crashed";
    case Outcome::hang_or_oom: return std::string(hang_or_oom_suffix);
    case Outcome::threw: break;
  }
  // Python's messages begin with the exception's type.
  const std::size_t end = step.message.find_first_of(": \n");
  const bool has_type = end != std::string::npos && step.message[end] == ':';
  return ", threw" + (has_type ? " " + step.message.substr(0, end) : "");
}

}  // namespace

std::vector<std::string> find_notes(const Source& source, std::string_view key) {
  std::vector<std::string> found;
  for (const Comment& comment : source.comments) {
    const auto note = read_note(comment, key);
    if (note && note->has_colon && !comment.follows_words) found.emplace_back(note->text);
  }
  return found;
}

std::optional<std::string> find_note(const Source& source, std::string_view key) {
  const std::vector<std::string> all = find_notes(source, key);
  return all.empty() ? std::nullopt : std::optional(all.front());
}

std::optional<Sentence> find_sentence(const Source& source) {
  for (const Comment& comment : source.comments) {
    std::string_view text = trimmed(comment.text);
    const auto take = [&](std::string_view words) {
      const bool has = text.starts_with(words);
      if (has) text.remove_prefix(words.size());
      return has;
    };
    if (comment.follows_words || !take("Law `")) continue;
    const std::string_view name = text.substr(0, text.find('`'));
    const auto law = index_of(name, law_names);
    if (!law) {
      throw ParseError({comment.line, comment.column},
                       "unknown law " + quoted(name) + "; expected one of " + joined(law_names));
    }
    text.remove_prefix(name.size());
    take("` is broken: ");
    return Sentence{static_cast<Law>(*law), std::string(text)};
  }
  return std::nullopt;
}

std::vector<WrittenTrigger> find_triggers(const Source& source) {
  std::vector<WrittenTrigger> found;
  const bool of_network = source.program.family() == Family::network;
  for (const Comment& comment : source.comments) {
    const Position position{comment.line, comment.column};
    const auto when = read_note(comment, "when");
    const auto note = when ? when : read_note(comment, "excuse");
    if (!note) continue;
    const std::string_view text = trimmed(note->text.substr(0, note->text.find('#')));
    try {
      const auto parse = when ? parse_trigger : parse_excuse;
      for (const std::string& each :
           source.is_translated ? upgrade_trigger(text) : std::vector{std::string(text)})
        found.push_back({parse(each, of_network), position});
    } catch (const std::invalid_argument& error) {
      if (is_meant_as_trigger(*note)) throw ParseError(position, error.what());
    }
  }
  return found;
}

std::string signature_of(const Program& program, const Failure& failure) {
  std::string text = std::string(law_name(failure.law)) + " at step " +
                     std::to_string(failure.step + 1) + events_of(program, failure.actual);
  if (!failure.wrong_kind().empty() && failure.actual.outcome <= Outcome::failed) {
    const Observation* seen = failure.wrong_observation().second;
    text += ", " + failure.topic();
    if (info_of(program.family()).has_portable_values)
      text += " " + (seen ? seen->value : "missing");
  }
  if (text.size() > longest_signature_bytes) {
    text = text.substr(0, text.rfind(' ', longest_signature_bytes)) + " ... " +
           std::to_string(digest(text));
  }
  return printable(text + ending_of(failure.actual));
}

bool should_be_fixed(const Source& source, const Versions& installed) {
  const std::string release = find_note(source, "fixed").value_or("");
  return installed.contains(release.substr(0, release.find(' '))) && !predates(installed, release);
}

bool predates(const Versions& installed, const std::string& releases) {
  std::map<std::string, bool> is_older;
  std::istringstream words(releases);
  auto package = installed.end();
  for (std::string word; words >> word;) {
    if (std::isdigit(static_cast<unsigned char>(word.front())) == 0) {
      package = installed.find(word);
    } else if (package != installed.end()) {
      if (word.ends_with(',')) word.pop_back();
      is_older.try_emplace(package->first, true).first->second &=
          strverscmp(package->second.c_str(), word.c_str()) < 0;
    }
  }
  return std::ranges::any_of(is_older, [](const auto& pair) { return pair.second; });
}

}  // namespace hookproof
