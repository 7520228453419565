#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/verbs.h"

namespace hookproof {

int replay_files(const Options& options, const CatalogueEntry& subject) {
  auto files = read_programs(options.paths);
  Job job(options, subject, files);
  job.worker.set_output(Worker::Output::shown);
  std::string unsupported;
  std::erase_if(files, [&](const ProgramFile& file) {
    try {
      check_support(file, job.report.rules, subject.name);
      return false;
    } catch (const UsageError& error) {
      unsupported.append(unsupported.empty() ? "" : "\n").append(error.what());
      return true;
    }
  });
  if (files.empty()) throw UsageError(unsupported);

  for (const auto& [path, source] : files) {
    const Verdict verdict =
        options.trace ? job.worker.run_traced(source.program) : job.worker.run(source.program);
    ++job.report.tally.programs;
    job.report.tally.coverage.merge(verdict.coverage);
    if (options.trace) {
      if (files.size() > 1) std::cout << path << '\n';
      print_trace(std::cout, source, verdict.trace);
    }
    if (!verdict.failure) {
      job.report.passed.push_back(path);
      continue;
    }
    FiledFinding filed{{source.program, *verdict.failure}, source, path};
    filed.finding.flaky = !job.worker.run_fresh(source.program).failure;
    if (const auto* entry = job.known.explain(job.worker, source.program, verdict)) {
      filed.known = entry->bug.file;
    }
    filed.finding.cpu_seconds = job.worker.cpu_seconds();
    job.show(std::move(filed));
  }
  const int status = job.finish(unsupported);
  if (unsupported.empty()) return status;
  std::cerr << unsupported << '\n';
  return status == exit_code::clean ? exit_code::usage : status;
}

}  // namespace hookproof
