// How a sweep checks one architecture.
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "model/text/format.h"
#include "properties/command/against.h"
#include "properties/command/output.h"
#include "properties/command/sweep.h"
#include "properties/command/verbs.h"
#include "properties/report/architectures.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

using Status = Architecture::Status;

constexpr std::size_t most_megabytes = 2048;
constexpr int naps_in_a_slice = 10;
constexpr std::size_t longest_reason_bytes = 2000;

/// Returns the CPU time of this fork and of the processes that it has waited for.
double cpu_seconds_so_far() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  double seconds = cpu_seconds_of(0);
  for (const timeval& time : {usage.ru_utime, usage.ru_stime})
    seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  return seconds;
}

Report unchecked(const std::string& name, Status status, const std::string& reason) {
  Report report;
  report.architectures = {{name, status, reason.substr(0, longest_reason_bytes)}};
  return report;
}

bool is_built_earlier(const Options& options, const CatalogueEntry& entry) {
  try {
    const auto earlier = start_earlier_version(options, entry, 1);
    return earlier && !earlier->greeting().versions.empty();
  } catch (const PeerEnded&) {
    return false;
  }
}

Report checked(const Visit& wanted, CatalogueEntry entry, const Catalogue& catalogue,
               std::atomic<bool>& is_built) {
  Options options = wanted.options;
  const auto load = entry.load;
  std::unique_ptr<Library> library;
  try {
    library = load();
  } catch (const EnvironmentError& error) {
    if (!is_built_earlier(options, entry)) throw;
    return unchecked(entry.name, Status::not_reached,
                     "only the earlier version builds it. " + first_line(error.what()));
  }
  is_built = true;
  entry.load = [&] { return library ? std::move(library) : load(); };
  entry.loads_at_once = true;
  Report result;
  const auto keep = [&](const Report& report) { result = report; };
  int status = exit_code::clean;
  try {
    status = wanted.search ? wanted.search(options, entry, keep)
                           : run_check(options, entry, catalogue, keep);
  } catch (const std::runtime_error& error) {
    if (!std::string_view(error.what()).ends_with(earlier_version_failed)) throw;
    // It lacks this architecture, or cannot build it, so there is nothing to compare with.
    options.against = options.against_rev = std::nullopt;
    status = run_check(options, entry, catalogue, keep);
  }
  Architecture& row = result.architectures.front();
  row.has_pairs = !options.is_brief;
  const auto is_untried = [](const auto& cell) { return cell.result == Cell::Result::untried; };
  const bool is_cut_short =
      options.is_brief && !options.first && std::ranges::any_of(row.cells, is_untried);
  if (status > exit_code::finding || is_cut_short) {
    row.status = Status::not_reached;
    row.reason = result.problem.empty() ? "the search could not go on" : result.problem;
  }
  return result;
}

void save(const Report& report, const std::string& file) {
  std::vector<std::string> texts;
  texts.reserve(report.findings.size());
  for (const FiledFinding& filed : report.findings)
    texts.push_back(filed.file ? read_bytes(*filed.file) : format(filed.finding.program));
  write_or_fail(file, result_text(report, texts));
}

[[noreturn]] void serve(const Visit& wanted, const CatalogueEntry& subject,
                        const Catalogue& catalogue, std::atomic<bool>& is_built) {
  Report report;
  try {
    report = checked(wanted,
                     subject.member(wanted.name, wanted.options.is_brief,
                                    wanted.options.training || !subject.members),
                     catalogue, is_built);
  } catch (const std::exception& error) {
    const std::string text = error.what();
    const std::string opening = wanted.name + " cannot be built: ";
    report =
        is_built
            ? unchecked(wanted.name, Status::not_reached, text)
            : unchecked(wanted.name, Status::not_built,
                        first_line(text.substr(text.starts_with(opening) ? opening.size() : 0)));
  }
  report.cpu_seconds = cpu_seconds_so_far();
  try {
    save(report, wanted.file);
  } catch (const std::exception&) {
    _exit(exit_code::broken);
  }
  _exit(exit_code::clean);
}

}  // namespace

void visit(const Visit& wanted, Invocation& invocation, const CatalogueEntry& subject,
           const Catalogue& catalogue, const std::function<bool()>& goes_on) {
  const auto is_built = share<std::atomic<bool>>();
  const SharedFile output;
  const pid_t parent = getpid();
  const pid_t child = invocation.library->fork();
  if (child < 0) fail_system("start the check of an architecture");
  if (child == 0) {
    become_child_of(parent);
    lead_process_group();
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.descriptor(), stream);
    serve(wanted, subject, catalogue, *is_built);
  }
  // Once it is built, the check has deadlines of its own for each step.
  IdleTimer building(child, true);
  const bool has_earlier = wanted.options.against || wanted.options.against_rev;
  const auto limit = invocation.timeout() * (has_earlier ? 3 : 1);
  const std::size_t megabytes =
      std::max(most_megabytes, resident_megabytes(0) + wanted.options.memory_megabytes.value_or(0));
  std::string loss;
  bool is_wanted = true;
  for (int naps = 1; !has_ended(child) && loss.empty() && is_wanted; ++naps) {
    std::this_thread::sleep_for(IdleTimer::slice / naps_in_a_slice);
    if (naps % naps_in_a_slice != 0) continue;
    is_wanted = goes_on();
    if (!*is_built && building.tick() > limit) loss = "did not end";
    if (resident_megabytes(child) > megabytes)
      loss = "took more than " + with_commas(megabytes) + " MB";
  }
  double cpu_seconds = 0;
  const int status = end_process_group(child, cpu_seconds);
  if (status == 0 || !is_wanted) return;
  if (loss.empty()) loss = describe_ending(status);
  Report report = *is_built ? unchecked(wanted.name, Status::not_reached,
                                        "its check " + loss + "\n" + output.read())
                            : unchecked(wanted.name, Status::not_built, "building it " + loss);
  report.cpu_seconds = cpu_seconds;
  save(report, wanted.file);
}

}  // namespace hookproof
