#include "properties/command/invocation.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>
#include <set>
#include <utility>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "model/text/upgrade.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/recorded.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr double seconds_for_suspects = 4;

std::string file_name(std::string subject, const Finding& finding) {
  subject = std::filesystem::path(subject).filename();  // An adapter may be named by its path.
  std::replace(subject.begin(), subject.end(), ':', '-');
  return subject + '-' + std::string(law_name(finding.law())) + '-' +
         in_hex(digest(format(finding.program)), 8) + ".hooks";
}

bool is_architecture(std::string_view subject) {
  const auto begins = [&](std::string_view kind) { return subject.starts_with(kind); };
  return std::ranges::any_of(std::array{"transformers:", "diffusers:", "torch:", "hf:"}, begins);
}

/// Reads the known bugs and checks the reports' paths. This comes before the subject's slow start.
std::vector<Witness> read_inputs(const Options& options, const CatalogueEntry& subject,
                                 std::span<const ProgramFile> files) {
  if (options.junit) check_file("--junit", *options.junit);
  if (options.markdown) check_file("--markdown", *options.markdown);
  std::vector<Witness> witnesses;
  if (!options.uses_known()) return witnesses;
  const auto read = [&](const std::string& path, Role role) {
    for (Witness& witness : read_witnesses(path, role)) witnesses.push_back(std::move(witness));
  };
  for (std::size_t i = 0; i < subject.known.size(); ++i) {
    if (!subject.known[i].empty()) read(subject.known[i], static_cast<Role>(i));
  }
  // No search draws the networks of stock-hook programs, so only stored ones need their witnesses.
  const auto is_stock = [](const auto& each) { return has_stock_network(each.source.program); };
  if (files.empty() ? options.verb->name == "check" : std::ranges::none_of(files, is_stock))
    std::erase_if(witnesses, is_stock);
  for (const std::string& path : options.known) read(path, Role::both);
  // Architectures have the same toggles, but a fault that is known on one is new on another.
  std::erase_if(witnesses, [&](const Witness& witness) {
    const std::string recorded = find_note(witness.source, "subject").value_or(subject.name);
    return recorded != subject.name && is_architecture(recorded);
  });
  // Drop the witnesses of unused families. They explain nothing, and may be slow to start.
  std::set<Family> wanted;
  for (const Profile profile : options.profiles) wanted.insert(family_of(profile));
  for (const ProgramFile& file : files) wanted.insert(file.source.program.family());
  std::erase_if(witnesses, [&](const Witness& witness) {
    return !wanted.empty() && !wanted.contains(witness.source.program.family());
  });
  return witnesses;
}

Upstream read_upstream(const Options& options, const CatalogueEntry& subject,
                       const Report& report) {
  std::vector<std::string> accepted = options.accepted;
  if (!report.architectures.empty() && options.uses_known() && !report.ignores_known)
    accepted.emplace_back("all");
  std::vector<Witness> witnesses;
  for (const std::string& folder : subject.upstream)
    std::ranges::move(read_witnesses(folder, Role::both), std::back_inserter(witnesses));
  try {
    return {witnesses, report.versions, accepted};
  } catch (const std::invalid_argument& error) {
    throw UsageError(std::string("hookproof: ") + error.what());
  }
}

Report blank_report(const Options& options, const std::string& subject) {
  Report report{command_name(), subject, {}, options.device.value_or("cpu")};
  const char* sanitize = std::getenv("HOOKPROOF_SANITIZE");
  if (sanitize && std::string_view(sanitize) == "1") report.variables = "HOOKPROOF_SANITIZE=1 ";
  // A program that is newly broken may be a known bug too.
  report.ignores_known = options.no_known || options.against || options.against_rev;
  report.shows_details = options.details;
  return report;
}

void print_report(const Options& options, const Report& report) {
  std::cout << (options.json ? json_for(report) : summary_for(report));
  if (options.junit) write_or_fail(*options.junit, junit_for(report));
  if (options.markdown) write_or_fail(*options.markdown, markdown_for(report));
  if (options.brief) write_or_fail(*options.brief, brief_for(report));
}

}  // namespace

std::string command_name() {
  const char* wrapper = std::getenv("HOOKPROOF_COMMAND");
  return wrapper ? wrapper : "hookproof";
}

void report_interrupted_start(const Options& options, const std::string& subject) {
  Report report = blank_report(options, subject);
  report.problem = "hookproof: interrupted before the run was complete";
  if (!options.verb->prints_script) print_report(options, report);
  std::cerr << report.problem << '\n';
}

Invocation::Invocation(const Options& chosen, const CatalogueEntry& subject,
                       std::span<const ProgramFile> files)
    : options(chosen),
      report(blank_report(chosen, subject.name)),
      status(subject.name),
      subject_(subject) {
  std::vector<Witness> witnesses = read_inputs(options, subject, files);
  catch_interrupts();
  if (subject.loads_at_once) library = subject.load();
  if (!library) watched("loading the subject", [&] { library = subject.load(); });
  const bool has_device = choose_device(files);
  report.rules = rules_of(*library, report.device);
  std::vector<const Program*> programs;
  for (const ProgramFile& file : files) programs.push_back(&file.source.program);
  for (const Witness& witness : witnesses) programs.push_back(&witness.source.program);
  examine_networks(programs, files.empty(), has_device);
  report.versions = library->versions();
  if (const auto derived = subject.derivation ? subject.derivation() : Derivation{};
      !derived.name.empty())
    report.architectures = {{.name = derived.name, .entered = derived.entered}};
  upstream = read_upstream(options, subject, report);
  workers = make_workers();
  workers->stop_when([this] {
    status.tick();
    if (interrupted()) return Urgency::now;
    return is_overdue && is_overdue() ? Urgency::soon : Urgency::none;
  });
  start_second_worker();
  if (options.searches()) choose_profiles();
  if (options.searches() && !options.exhaustive) {
    report.seed = options.seed ? *options.seed : std::random_device()();
  }

  for (const ProgramFile& file : files)
    workers->assign(file.source.program.family(), worker_for(file).device());
  prepare(programs);
  status.begin("replaying the known bugs");
  try {
    known = KnownList(*workers, std::move(witnesses), report.versions);
  } catch (const BadWitness& error) {
    throw UsageError(error.what());
  }
  status.end();
  // A real model's libraries would print the same warnings for each of its builds.
  if (report.rules.network()) workers->set_output(Worker::Output::hidden);
  report.avoids_known =
      options.searches() && std::ranges::any_of(known.entries(), [](const auto& entry) {
        return entry.status != WitnessStatus::unsupported;
      });
  start_up_seconds = cpu_seconds_of(0);
}

Worker::Duration Invocation::timeout() const {
  using Seconds = std::chrono::duration<double>;
  // One step may repeat a call 32 times.
  const double for_network = 50 * report.rules.most_of(&NetworkInfo::seconds);
  const double usual = std::max(Seconds(Worker::default_timeout).count(), for_network);
  return std::chrono::duration_cast<Worker::Duration>(
      Seconds(options.hang_seconds.value_or(usual)));
}

std::optional<FiledFinding> Invocation::replay(const ProgramFile& file, bool insistently) {
  const Program& program = file.source.program;
  Worker& worker = worker_for(file);
  const Worker::Wait wait = wait_for(file.source);
  status.begin("replaying " + file.path);
  Recurrence seen;
  if (insistently) seen = recur(worker, program, wait);
  if (!seen.failure || !options.searches()) {
    // This run is also the one that the report counts.
    const Verdict verdict = worker.run(program, {.wait = wait, .plain = true});
    report.search_stats.run_stats.merge(verdict.run_stats);
    if (verdict.failure && !seen.failure) {
      const auto brief = verdict.failure->is_hang_or_oom() ? Worker::Wait::brief : wait;
      seen = {verdict.failure,
              !worker.run(program, {.wait = brief, .fresh = true, .plain = true}).failure};
    }
  }
  if (!seen.failure) return std::nullopt;
  const auto* entry = known.explain(worker, program, *seen.failure);
  FiledFinding filed{{program, *seen.failure, seen.is_intermittent}, file.source, file.path};
  if (entry) filed.known = entry->main().file;
  filed.device = worker.device();
  filed.finding.cpu_seconds = worker.cpu_seconds();
  return filed;
}

FiledFinding Invocation::save(const Finding& finding, const std::string& folder,
                              const std::string& note) const {
  const std::string& device = device_of(finding.program.family());
  // The description may cite line numbers, so parse a draft that has as many comment lines.
  const std::string notes = notes_for(finding, report, device) + (note.empty() ? "" : "\n" + note);
  const std::string path = std::filesystem::path(folder) / file_name(report.subject, finding);
  FiledFinding filed{finding, parse(format(finding.program, notes)), path};
  filed.device = device;
  try {
    const std::string sentence = printable(describe_failure(filed.source, finding.failure));
    write_or_fail(path, format(finding.program, sentence + notes));
  } catch (const EnvironmentError& error) {
    std::cerr << "hookproof: " << printable(error.what()) << '\n';
    filed.file.reset();
  }
  return filed;
}

void Invocation::locate(FiledFinding& filed) {
  // The others of a group have most of their neighbours in common with its first finding.
  std::size_t most_neighbours = filed.follows ? 2 : 24;
  // A known cause has a line to look at only in an architecture, and that needs no neighbours.
  const bool is_known = upstream.cause_of(filed.finding, report.rules) != nullptr;
  const bool needs_no_neighbours = is_known && !options.issue;
  if (needs_no_neighbours || options.is_brief || options.is_turn) most_neighbours = 0;
  if (!suspects_) suspects_.emplace(*library, earlier_folders);
  if (!dynamic_cast<Locatable*>(library.get()) ||
      (needs_no_neighbours && report.architectures.empty()))
    return;
  workers->set_output(Worker::Output::hidden);
  status.begin("looking for the functions at fault");
  // One program may take very long, though it never stalls.
  const double seconds = seconds_for_suspects + 10 * report.rules.most_of(&NetworkInfo::seconds);
  const auto before = std::exchange(
      is_overdue, [watch = Stopwatch(), seconds] { return watch.seconds() > seconds; });
  Ranking ranking =
      suspects_->suspects_of(workers->on(filed.device), filed.finding, most_neighbours);
  filed.suspects = std::move(ranking.suspects);
  filed.first_difference = std::move(ranking.first_difference);
  is_overdue = before;
}

void Invocation::show(FiledFinding filed) {
  if (filed.device.empty()) filed.device = device_of(filed.finding.program.family());
  if (const UpstreamCause* cause = upstream.cause_of(filed.finding, report.rules)) {
    filed.upstream = *cause;
    if (cause->is_accepted && !filed.known) filed.known = cause->file;
  }
  status.end();
  if (!options.json && (options.details || !report.is_search() || !filed.known))
    std::cout << describe_finding(report, filed);
  report.findings.push_back(std::move(filed));
}

int Invocation::finish(std::string problem) {
  status.end();
  report.cpu_seconds = workers->cpu_seconds() + other_cpu_seconds;
  if (interrupted()) problem = "hookproof: interrupted before the budget was used";
  const bool has_new = report.findings.size() > report.known_findings();
  if (has_failed_on_cluster && !has_new) {
    problem =
        "hookproof: this is not a pass, because a worker of the cluster found a new failure, "
        "which counts as known here. Compare the libraries' versions there and here.";
  }
  report.problem = problem;
  print_report(options, report);
  if (!problem.empty()) std::cerr << printable(problem) << '\n';
  if (has_new || has_failed_on_cluster) return exit_code::finding;
  if (problem.empty()) return exit_code::clean;
  if (interrupted()) return exit_code::interrupted;
  return is_broken ? exit_code::broken : exit_code::usage;
}

}  // namespace hookproof
