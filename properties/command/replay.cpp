#include <iostream>
#include <set>

#include "properties/command/files.h"
#include "properties/command/interrupt.h"
#include "properties/command/job.h"
#include "properties/command/recorded.h"
#include "properties/command/verbs.h"
#include "properties/engine/printable.h"

namespace hookproof {
namespace {

/// Takes them out, and gives a line for each.
std::string take_unsupported(std::vector<ProgramFile>& files, Job& job) {
  std::string lines;
  std::erase_if(files, [&](const ProgramFile& file) {
    try {
      check_support(file, job.worker_for(file).rules(), job.report.subject);
      return false;
    } catch (const UsageError& error) {
      lines.append(lines.empty() ? "" : "\n").append(error.what());
      return true;
    }
  });
  return lines;
}

void replay_each(const std::vector<ProgramFile>& files, Job& job) {
  std::set<Worker*> used;
  for (const ProgramFile& file : files) {
    if (interrupted()) return;
    Worker& worker = **used.insert(&job.worker_for(file)).first;
    if (job.options.trace) {
      if (files.size() > 1) std::cout << printable(file.path) << '\n';
      const Worker::Manner manner{.wait = wait_for(file.source), .plain = true, .traced = true};
      print_trace(std::cout, file.source, worker.run(file.source.program, manner).trace);
    }
    // On the subject that it was found on, it gets the fresh process that the search gave it.
    const bool is_own = find_note(file.source, "subject") == job.report.subject;
    auto filed = job.replay(file, is_own);
    ++job.report.tally.programs;
    if (filed) {
      job.show(std::move(*filed));
    } else {
      job.report.passed.push_back(file.path);
    }
  }
  if (!job.report.findings.empty()) return;
  for (Worker* worker : used) {
    Search search(*worker, {.known = &job.known}, [](const SearchResult&) { return false; });
    search.look_for_late_failure();
    for (const Finding& finding : search.result().findings) {
      job.show(job.save(finding, job.options.out));
    }
  }
}

}  // namespace

int replay_files(const Options& options, const CatalogueEntry& subject) {
  auto files = read_programs(options.paths);
  Job job(options, subject, files);
  job.workers->set_output(Worker::Output::shown);
  const std::string unsupported = take_unsupported(files, job);
  if (files.empty()) throw UsageError(unsupported);
  try {
    replay_each(files, job);
  } catch (const Stopped&) {
    if (!interrupted()) throw;
  }
  return job.finish(unsupported);
}

}  // namespace hookproof
