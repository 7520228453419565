#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/verbs.h"
#include "properties/report/reproducer.h"

namespace hookproof {

int export_file(const Options& options, const CatalogueEntry& subject) {
  const ProgramFile file = read_one_program(options.paths.front(), "export");
  if (!subject.spell) {
    throw UsageError("hookproof: only the subjects that come with hookproof can be exported, and " +
                     subject.name + " is not one of those libraries");
  }
  Job job(options, subject);
  check_support(file, job.report.rules, subject.name);
  const auto failure = job.worker.run(file.source.program).failure;
  if (!failure) {
    std::cerr << "hookproof: " << file.path << " passes on " << subject.name
              << ", so the reproducer will pass too\n";
  }
  std::cout << subject.spell(
      make_reproducer(file.source, job.report.rules, failure, describe_versions(job.report)));
  return exit_code::clean;
}

}  // namespace hookproof
