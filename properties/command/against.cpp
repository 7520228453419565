#include "properties/command/against.h"

#include <thread>

#include "model/text/format.h"
#include "properties/command/interrupt.h"
#include "properties/command/verbs.h"

namespace hookproof {
namespace {

/// A known bug may have several witnesses, and is listed once.
std::vector<FiledFinding> filed(const std::vector<OldFailure>& failures,
                                const Invocation& invocation) {
  std::vector<FiledFinding> list;
  for (const auto& [finding, witness] : failures) {
    std::optional<std::string> known;
    for (const KnownList::Entry& entry : invocation.known.entries()) {
      if (std::ranges::count(entry.witnesses, witness, &Witness::file) > 0)
        known = entry.witnesses.front().file;
    }
    auto listed = std::ranges::find(list, known, &FiledFinding::known);
    if (!known || listed == list.end()) {
      listed = list.insert(list.end(), {finding, parse(format(finding.program)), witness, known});
      listed->device = invocation.device_of(finding.program.family());
    }
    if (witness) listed->witnesses.push_back(witness.value_or(""));
  }
  return list;
}

}  // namespace

std::unique_ptr<EarlierVersion> start_earlier_version(const Options& options,
                                                      const CatalogueEntry& subject,
                                                      std::size_t jobs) {
  if (!options.against && !options.against_rev) return nullptr;
  if (!subject.fresh_command) {
    throw UsageError("hookproof: --against compares two versions of a Python library, and " +
                     subject.name + " is compiled in");
  }
  std::vector<std::string> command = subject.fresh_command();
  command.insert(
      command.end(),
      {"serve-earlier", options.against ? "--against=" + *options.against
                                        : "--against-rev=" + options.against_rev.value_or("")});
  command.push_back(subject.name.starts_with('-') ? "./" + subject.name : subject.name);
  std::ranges::copy(options.limit_arguments(), std::back_inserter(command));
  if (options.device) command.push_back("--device=" + *options.device);
  for (const Profile profile : options.profiles)
    command.push_back("--profile=" + std::string(profile_name(profile)));
  command.emplace_back("--sockets");
  return std::make_unique<EarlierVersion>(std::move(command), jobs, interrupted);
}

std::vector<Finding> begin_comparison(Invocation& invocation, EarlierVersion& earlier,
                                      const CatalogueEntry& subject) {
  try {
    invocation.report.against = Against{earlier.greeting().versions};
  } catch (const PeerEnded& ended) {
    const std::string message(earlier_version_failed);
    if (ended.status == exit_code::usage) throw UsageError("hookproof: " + message);
    throw EnvironmentError(ended.status == exit_code::broken ? message : ended.what());
  }
  invocation.report.avoids_known = false;
  invocation.workers->watch_for({});
  invocation.earlier_folders = earlier.greeting().folders;
  subject.compare_with(invocation.earlier_folders);
  for (const FamilyInfo& info : families) invocation.workers->of(info.family).restart();
  invocation.comparison = std::make_unique<Comparison>(earlier, invocation.known);
  return invocation.comparison->compare_witnesses(*invocation.workers);
}

void report_comparison(Invocation& invocation, const CatalogueEntry& subject) {
  if (!invocation.report.against) return;
  invocation.report.against->not_run = subject.changed_files_not_run();
  invocation.report.against->fixed = filed(invocation.comparison->fixed(), invocation);
  invocation.report.against->failing_in_both =
      filed(invocation.comparison->failing_in_both(), invocation);
}

int serve_earlier(const Options& options, const CatalogueEntry& subject) {
  if (!subject.use_earlier) throw UsageError("hookproof: only `check --against` runs this verb");
  subject.use_earlier(options.against.value_or(""), options.against_rev.value_or(""));
  Invocation invocation(options, subject);
  const std::string source =
      options.against ? " in " + *options.against : " at " + options.against_rev.value_or("");
  greet(options.sockets.front(),
        {describe_versions(invocation.report) + "," + source, subject.earlier_folders()});
  Pool pool([&] { return invocation.library->fork(); });
  for (const int socket : options.sockets) {
    pool.start([&] {
      const auto workers = invocation.make_workers();
      workers->set_output(Worker::Output::hidden);
      serve_job(socket, *workers);
    });
  }
  while (pool.is_running() && !interrupted()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (const auto losses = pool.take_losses(); !losses.empty())
      throw EnvironmentError("a job of the earlier version " + describe_ending(losses.front()));
  }
  return exit_code::clean;
}

}  // namespace hookproof
