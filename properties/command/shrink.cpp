#include <filesystem>
#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/verbs.h"

namespace hookproof {

int shrink_file(const Options& options, const CatalogueEntry& subject) {
  const std::string& path = options.paths.front();
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    throw UsageError(path + ": this is a folder, and shrink takes one file");
  }
  const Program program = read_programs({path}).front().source.program;
  check_folder(options.out);

  Job job(options, subject);
  const Verdict verdict = job.worker.run(program);
  job.report.programs = 1;
  job.report.coverage = verdict.coverage;
  if (verdict.failure) {
    const Finding found{program, *verdict.failure};
    job.show(job.save(confirm(job.worker, found, minimise(job.worker, found))));
  } else {
    std::cerr << "hookproof: " << path << " passes on " << subject.name
              << ", so there is nothing to shrink\n";
  }
  return job.finish();
}

}  // namespace hookproof
