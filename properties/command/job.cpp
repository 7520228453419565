#include "properties/command/job.h"

#include <cstdlib>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "model/format.h"
#include "properties/command/files.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

std::string command_name() {
  const char* wrapper = std::getenv("HOOKPROOF_COMMAND");
  return wrapper ? wrapper : "hookproof";
}

std::string file_name(std::string subject, const Finding& finding) {
  std::replace(subject.begin(), subject.end(), ':', '-');
  std::ostringstream name;
  name << subject << '-' << law_name(finding.law()) << '-' << std::hex << std::setfill('0')
       << std::setw(8) << digest(format(finding.program)) << ".hooks";
  return name.str();
}

}  // namespace

Job::Job(const Options& chosen, const CatalogueEntry& subject)
    : options(chosen),
      library(subject.load(chosen.device)),
      worker(*library),
      report{command_name(), subject.name, library->versions(), chosen.device} {}

FiledFinding Job::save(const Finding& finding) const {
  // The sentence may cite lines of the file, so it needs a draft with as many comment lines.
  const std::string origin = "\nFound on " + describe_versions(report) + ".";
  const Source source = parse(format(finding.program, origin));
  const std::string path = std::filesystem::path(options.out) / file_name(report.subject, finding);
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

int Job::finish() {
  report.cpu_seconds = worker.cpu_seconds();
  (options.json ? print_json : print_summary)(std::cout, report);
  return report.findings.empty() ? exit_code::clean : exit_code::finding;
}

}  // namespace hookproof
