// A bug report for a library's maintainers, who do not know hookproof and should not need it.
#include <regex>
#include <sstream>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"

namespace hookproof {
namespace {

constexpr std::size_t most_frames = 12;
constexpr std::size_t longest_title_bytes = 160;

std::string_view what_is_right(Law law) {
  switch (law) {
    case Law::once: return "Each hook should run exactly once for each call.";
    case Law::gone: return "A hook that has been removed should never run again.";
    case Law::order: return "Hooks should run in the order that the library documents.";
    case Law::balance: return "After an exception, later calls should work as they did before it.";
    case Law::reach: return "An operation should reach the modules that it names, and no others.";
    case Law::atomic: return "A change that the library refuses should leave the model as it was.";
    case Law::restore:
      return "Once every feature is off again, the model should be like one that never had any.";
    case Law::isolate:
      return "Each feature, copy and call should work beside the others as it does alone.";
    case Law::release: return "Nothing should be kept that is no longer needed.";
    case Law::ready: return "The results should be those of a plain model with the same weights.";
    case Law::grad:
      return "The gradients and the steps should be those of a plain model with the same weights.";
    case Law::parity:
      return "The result should be the same whichever way, or on whichever rank, it is computed.";
    case Law::effect: return "A feature that is on should do its job.";
    case Law::safe: break;
  }
  return "These steps should work, or else be refused with a clear message.";
}

/// The fence is longer than any run of backticks in the text, so that nothing can close it.
std::string fenced(const std::string& text, std::string_view language) {
  std::string fence = "```";
  while (text.find(fence) != std::string::npos) fence += '`';
  return fence + std::string(language) + '\n' + printable(text) +
         (text.ends_with('\n') ? "" : "\n") + fence + '\n';
}

std::string as_code(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  std::string ticks = "`";
  while (text.find(ticks) != std::string::npos) ticks += '`';
  const char* gap = ticks.size() > 1 ? " " : "";
  return ticks + gap + printable(text) + gap + ticks;
}

std::string what_is_wrong(const FiledFinding& filed) {
  std::string sentence = describe_failure(filed.source, filed.finding.failure);
  if (sentence.starts_with("Law `")) sentence.erase(0, sentence.find(':') + 2);
  sentence = std::regex_replace(sentence, std::regex("\\bthe twin\\b"), "the plain model");
  return std::regex_replace(sentence, std::regex("^the subject threw"), "it raises");
}

std::string title_for(const Report& report, const FiledFinding& filed) {
  std::vector<std::string> words;
  for (const Operation& operation : filed.finding.program.operations) {
    const auto* line = operation.as<Statement>();
    if (!line || line->syntax().family != Family::network) continue;
    const std::string& word = (*line)[line->is(NetworkLine::configure) ? "options" : "toggle"];
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  }
  const std::string features = joined(words, " and ");
  std::string title =
      report.subject + (features.empty() ? "" : " with " + features) + ": " + what_is_wrong(filed);
  if (title.size() > longest_title_bytes)
    title = title.substr(0, title.rfind(' ', longest_title_bytes)) + " ...";
  return title;
}

/// Returns the innermost frames, without the folder in which the libraries are installed.
std::string frames_of(const Failure& failure) {
  const std::string& message = failure.actual.message;
  const std::size_t at = message.find("\nAt:\n");
  if (at == std::string::npos) return "";
  std::vector<std::string> frames = split_at(message.substr(at + sizeof "\nAt:\n" - 1), '\n');
  std::erase_if(frames, [](const std::string& frame) {
    return frame.find("/hookproof/_") != std::string::npos;
  });
  frames.resize(std::min(frames.size(), most_frames));
  return std::regex_replace(joined(frames, "\n"), std::regex("/.*-packages/"), "");
}

}  // namespace

std::string issue_for(const Report& report, const FiledFinding& filed) {
  const auto& [program, failure] = std::tie(filed.finding.program, filed.finding.failure);
  std::ostringstream out;
  out << "# " << markdown_text(title_for(report, filed)) << "\n\n## What is wrong\n\n"
      << fenced(what_is_wrong(filed), "text") << "\nThat happens in the last of these steps:\n\n"
      << fenced(joined(up_to_failure(program, failure, report.rules).operations, "\n",
                       std::bind_front(format_operation, program.modules)),
                "text");
  if (const std::string frames = frames_of(failure); !frames.empty())
    out << "\nIt is raised here, with the innermost frame first:\n\n" << fenced(frames, "text");
  out << "\n## What is right\n\n"
      << what_is_right(failure.law)
      << "\n\n## To reproduce\n\nThis script ends in an assertion that fails.\n\n"
      << fenced(filed.script, "python");
  if (!filed.suspects.empty()) out << "\n## Where to look\n\n";
  if (!filed.first_difference.empty())
    out << "The first difference from the plain model is in " << as_code(filed.first_difference)
        << ".\n\n";
  for (std::size_t i = 0; i < std::min(filed.suspects.size(), suspects_shown); ++i)
    out << i + 1 << ". " << as_code(describe_suspect(filed.suspects[i])) << '\n';
  if (filed.upstream && !filed.upstream->thread.empty())
    out << "\nThis may be the same as " << filed.upstream->thread << ".\n";
  out << "\n## Versions\n\n"
      << markdown_text(describe_versions(report)) << ". Found by hookproof, on the device `"
      << filed.device << "`.\n";
  return out.str();
}

}  // namespace hookproof
