#include "properties/command/recorded.h"

#include <algorithm>

#include "model/program/printable.h"
#include "model/text/line.h"
#include "properties/engine/search/notes.h"

namespace hookproof {

std::string notes_for(const Finding& finding, const Report& report, const std::string& device) {
  std::string notes;
  const auto add = [&](std::string line) {
    std::ranges::replace(line, '\n', ' ');
    notes += "\n" + printable(line);
  };
  add("Found on " + describe_versions(report) + ".");
  add("subject: " + report.subject);
  add("device: " + device);
  if (report.ignores_known) add("known bugs: ignored");
  add(finding.flaky ? "flaky: it did not fail again in a fresh process"
                    : "fails: " + signature_of(finding.program, finding.failure));
  return notes;
}

std::map<std::string, std::vector<std::string>> by_recorded_subject(
    const std::vector<ProgramFile>& files) {
  std::map<std::string, std::vector<std::string>> paths;
  for (const ProgramFile& file : files) {
    const std::string subject = find_note(file.source, "subject").value_or("");
    // A user's comment may begin with "subject:" too, but it has spaces and no `device:` note.
    const bool is_ours = find_note(file.source, "device") || subject.find(' ') == std::string::npos;
    paths[is_ours ? subject : ""].push_back(file.path);
  }
  return paths;
}

std::optional<std::string> recorded_device(const ProgramFile& file, const std::string& subject) {
  if (find_note(file.source, "subject") != subject) return std::nullopt;
  const auto device = find_note(file.source, "device");
  if (!device) return std::nullopt;
  if (const auto index = index_of(*device, devices)) return std::string(devices[*index]);
  throw UsageError(file.path + ": its comment names the unknown device " +
                   hookproof::quoted(*device) + "; expected one of " + joined(devices));
}

bool was_found_with_no_known(const Source& source) {
  return find_note(source, "known bugs") == "ignored";
}

bool is_recorded_as_flaky(const Source& source) { return find_note(source, "flaky").has_value(); }

Finding recorded_finding(const Source& source) {
  Sentence sentence{Law::safe, "the program failed where it was found"};
  try {
    sentence = find_sentence(source).value_or(sentence);
  } catch (const ParseError& error) {
    sentence.phrase = error.what();
  }
  return {.program = source.program,
          .failure = {.law = sentence.law,
                      .symptom = Symptom::worded,
                      .phrase = sentence.phrase,
                      .step = source.program.operations.size() - 1},
          .flaky = is_recorded_as_flaky(source)};
}

}  // namespace hookproof
