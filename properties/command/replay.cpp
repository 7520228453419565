#include <iostream>
#include <set>

#include "model/program/printable.h"
#include "properties/command/files.h"
#include "properties/command/interrupt.h"
#include "properties/command/invocation.h"
#include "properties/command/recorded.h"
#include "properties/command/verbs.h"

namespace hookproof {
namespace {

/// Removes the files that the subject cannot run, and returns one error line for each.
std::string take_unsupported(std::vector<ProgramFile>& files, Invocation& invocation) {
  std::string lines;
  std::erase_if(files, [&](const ProgramFile& file) {
    try {
      check_support(file, invocation.worker_for(file).rules(), invocation.report.subject);
      return false;
    } catch (const UsageError& error) {
      lines.append(lines.empty() ? "" : "\n").append(error.what());
      return true;
    }
  });
  return lines;
}

/// Adds the file to `witnesses` if its comments say that it has failed.
void note_if_witness(const ProgramFile& file, const std::optional<FiledFinding>& filed,
                     Invocation& invocation, std::vector<Witness>& witnesses) {
  try {
    Witness witness = read_witness(file.path, file.source, Role::both);
    if (!witness.law && witness.triggers.empty() && !find_note(file.source, "fails")) return;
    note_replay(witness, filed ? std::optional(filed->finding.failure) : std::nullopt,
                invocation.worker_for(file).device(), invocation.report.versions);
    witnesses.push_back(std::move(witness));
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): these are ordinary comments.
  }
}

void replay_each(const std::vector<ProgramFile>& files, Invocation& invocation) {
  std::vector<Witness> witnesses;
  std::set<Worker*> used;
  for (const ProgramFile& file : files) {
    if (interrupted()) return;
    Worker& worker = **used.insert(&invocation.worker_for(file)).first;
    if (invocation.options.trace) {
      invocation.status.end();
      if (files.size() > 1) std::cout << printable(file.path) << '\n';
      const Worker::Options options{.wait = wait_for(file.source), .plain = true, .traced = true};
      print_trace(std::cout, file.source, worker.run(file.source.program, options).trace);
    }
    // A file that was found on this subject runs in a fresh process, as it did in the search.
    const bool is_own = find_note(file.source, "subject") == invocation.report.subject;
    auto filed = invocation.replay(file, is_own);
    ++invocation.report.search_stats.programs;
    note_if_witness(file, filed, invocation, witnesses);
    if (filed) {
      if (!filed->known || files.size() == 1) invocation.locate(*filed);
      invocation.workers->set_output(Worker::Output::shown);
      invocation.show(std::move(*filed));
    } else {
      invocation.report.passed.push_back(file.path);
    }
  }
  for (const KnownList::Entry& entry : KnownList::entries_of(std::move(witnesses)))
    invocation.report.entries.push_back({entry.witnesses.front().file, entry.status});
  if (!invocation.report.findings.empty()) return;
  for (Worker* worker : used) {
    Search search(*worker, {.known = &invocation.known}, [](const SearchResult&) { return false; });
    search.look_for_late_failure();
    for (const Finding& finding : search.result().findings) {
      invocation.show(invocation.save(finding, invocation.options.out));
    }
  }
}

}  // namespace

int replay_files(const Options& options, const CatalogueEntry& subject) {
  auto files = read_programs(options.paths);
  Invocation invocation(options, subject, files);
  invocation.workers->set_output(Worker::Output::shown);
  const std::string unsupported = take_unsupported(files, invocation);
  if (files.empty()) throw UsageError(unsupported);
  try {
    replay_each(files, invocation);
  } catch (const Stopped&) {
    if (!interrupted()) throw;
  }
  return invocation.finish(unsupported);
}

}  // namespace hookproof
