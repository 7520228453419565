#include "properties/command/job.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <set>
#include <sstream>

#include "model/format.h"
#include "properties/command/output.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

std::string command_name() {
  const char* wrapper = std::getenv("HOOKPROOF_COMMAND");
  return wrapper ? wrapper : "hookproof";
}

std::string file_name(std::string subject, const Finding& finding) {
  subject = std::filesystem::path(subject).filename();  // An adapter may be named by its path.
  std::replace(subject.begin(), subject.end(), ':', '-');
  return subject + '-' + std::string(law_name(finding.law())) + '-' +
         in_hex(digest(format(finding.program)), 8) + ".hooks";
}

/// Checks the options' files too, since loading the subject can take seconds.
std::vector<KnownBug> read_inputs(const Options& options, const CatalogueEntry& subject,
                                  std::span<const ProgramFile> files) {
  if (options.junit) check_junit_file(*options.junit);
  std::vector<KnownBug> bugs;
  if (!options.uses_known()) return bugs;
  const auto read = [&](const std::string& path, Role role) {
    for (KnownBug& bug : read_known_bugs(path, role)) bugs.push_back(std::move(bug));
  };
  for (std::size_t i = 0; i < subject.known.size(); ++i) {
    if (!subject.known[i].empty()) read(subject.known[i], static_cast<Role>(i));
  }
  for (const std::string& path : options.known) read(path, Role::both);
  // One of another family could explain nothing, and its family may be slow to start.
  std::set<Family> families;
  for (const Profile profile : options.profiles) families.insert(family_of(profile));
  for (const ProgramFile& file : files) families.insert(file.source.program.family());
  std::erase_if(bugs, [&](const KnownBug& bug) {
    return !families.empty() && !families.contains(bug.source.program.family());
  });
  return bugs;
}

std::string choose_device(const Options& options, std::span<const ProgramFile> files) {
  bool accelerated = std::ranges::any_of(
      options.profiles, [](Profile profile) { return family_of(profile) == Family::stock; });
  for (const ProgramFile& file : files) {
    for (const Operation& operation : file.source.program.operations) {
      const auto* statement = operation.as<Statement>();
      accelerated = accelerated || (statement && statement->needs_accelerator());
    }
  }
  return options.device.value_or(accelerated ? "virtual" : "cpu");
}

}  // namespace

Job::Job(const Options& chosen, const CatalogueEntry& subject, std::span<const ProgramFile> files)
    : Job(chosen, subject, choose_device(chosen, files), read_inputs(chosen, subject, files)) {}

Job::Job(const Options& chosen, const CatalogueEntry& subject, const std::string& device,
         std::vector<KnownBug> bugs)
    : options(chosen),
      library(subject.load()),
      worker(*library, device),
      known(worker, std::move(bugs)),
      report{command_name(), subject.name, library->versions(), device} {
  report.rules = worker.rules();
  const char* sanitize = std::getenv("HOOKPROOF_SANITIZE");
  if (sanitize && std::string_view(sanitize) == "1") report.variables = "HOOKPROOF_SANITIZE=1 ";
  report.ignores_known = chosen.no_known;
}

FiledFinding Job::save(const Finding& finding, const std::string& folder) const {
  // The sentence may cite lines of the file, so it needs a draft with as many comment lines.
  const std::string origin = "\nFound on " + describe_versions(report) + ".";
  const Source source = parse(format(finding.program, origin));
  const std::string path = std::filesystem::path(folder) / file_name(report.subject, finding);
  try {
    std::string sentence = describe_failure(source, finding.failure);
    std::replace(sentence.begin(), sentence.end(), '\r', ' ');
    write_file(path, format(finding.program, sentence + origin));
  } catch (const std::system_error& error) {
    std::cerr << "hookproof: cannot write " << path << ": " << error.code().message() << '\n';
    return {finding, source, std::nullopt};
  }
  return {finding, source, path};
}

void Job::show(FiledFinding filed) {
  if (!options.json) print_finding(std::cout, report, filed);
  report.findings.push_back(std::move(filed));
}

int Job::finish(const std::string& problem) {
  report.cpu_seconds = worker.cpu_seconds() + other_cpu_seconds;
  (options.json ? print_json : print_summary)(std::cout, report);
  if (options.junit) {
    std::ostringstream xml;
    print_junit(xml, report, problem);
    write_or_fail(*options.junit, xml.str());
  }
  return report.findings.size() > report.known_findings() ? exit_code::finding : exit_code::clean;
}

}  // namespace hookproof
