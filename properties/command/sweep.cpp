#include "properties/command/sweep.h"

#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <thread>

#include "model/program/printable.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/engine/worker/pool.h"
#include "properties/report/architectures.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using Status = Architecture::Status;

/// A shorter search of pairs would spend most of its time on starting.
constexpr double fewest_seconds_for_pairs = 4;
constexpr std::size_t megabytes_for_a_job = 2048;

std::string folder_for(const Invocation& invocation, const CatalogueEntry& subject) {
  const Options& options = invocation.options;
  return fs::path(options.out) /
         (options.round ? "results" : "sweep-" + sweep_key(invocation, subject));
}

class Sweep {
 public:
  Sweep(Invocation& invocation, const CatalogueEntry& subject, const Names& names,
        const Catalogue& catalogue)
      : invocation_(invocation),
        options_(invocation.options),
        subject_(subject),
        names_(names),
        catalogue_(catalogue),
        folder_(folder_for(invocation, subject)) {}

  std::string run() {
    const bool has_budget = invocation_.report.is_sweep && options_.seconds_given;
    seconds_ = has_budget ? options_.seconds : INFINITY;
    const Names left = without_result(names_, true);
    if (left.size() < names_.size()) {
      invocation_.report.notes.emplace_back(
          "resumed", "with the results of " + counted(names_.size() - left.size(), "architecture"));
    }
    std::string problem;
    try {
      if (!options_.scheduler) {
        visit_all(left, true);
        if (has_budget || (invocation_.report.is_sweep && options_.programs)) try_pairs();
      } else if (!left.empty()) {
        catalogue_.sweep_on_cluster(invocation_, left, folder_, [&] { show_progress(true); });
      }
    } catch (const EnvironmentError& error) {
      problem = std::string("hookproof: the sweep could not go on: ") + error.what();
      invocation_.is_broken = true;
    }
    const std::string more = conclude();
    return problem.empty() ? more : problem;
  }

 private:
  [[nodiscard]] std::string file_for(const std::string& name, bool is_brief) const {
    return fs::path(folder_) / (stem_for(name) + (is_brief ? "" : "-pairs") + ".json");
  }

  [[nodiscard]] Names without_result(Names names, bool is_brief) const {
    std::erase_if(names, [&](const auto& name) { return fs::exists(file_for(name, is_brief)); });
    return names;
  }

  [[nodiscard]] std::optional<Report> result_of(const std::string& name, bool is_brief,
                                                Names& texts) const {
    return read_visit(file_for(name, is_brief), texts);
  }

  [[nodiscard]] std::size_t jobs() const { return jobs_for_a_sweep(invocation_); }

  /// `left` is the number of architectures that are still to be visited, with this one.
  [[nodiscard]] Visit visit_for(const std::string& name, bool is_brief, std::size_t left) const {
    Options own = options_for_member(invocation_, name);
    own.is_brief = is_brief;
    if (!invocation_.earlier_folders.empty()) {
      own.against = invocation_.earlier_folders.front();
      own.against_rev.reset();
    }
    if (is_brief) own.programs = std::numeric_limits<int>::max();
    const double share = static_cast<double>(std::min(jobs(), left)) / static_cast<double>(left);
    own.seconds = std::max((seconds_ - watch_.seconds()) * share, fewest_seconds_for_pairs);
    own.seconds_given = !own.programs;
    return {name, file_for(name, is_brief), own};
  }

  void show_progress(bool is_brief) {
    if (since_progress_.seconds() < 0.2) return;
    since_progress_ = {};
    const std::size_t done = names_.size() - without_result(names_, is_brief).size();
    invocation_.status.say(watch_.seconds(), (is_brief ? "each toggle alone on " : "pairs on ") +
                                                 with_commas(done) + " of " +
                                                 counted(names_.size(), "architecture"));
  }

  [[nodiscard]] bool has_new_finding(const std::string& name, bool is_brief) const {
    Names texts;
    const auto result = result_of(name, is_brief, texts);
    return result && result->findings.size() > result->known_findings();
  }

  void visit_all(const Names& names, bool is_brief) {
    // Like any search, a sweep may go past its budget to try each toggle.
    const double end = seconds_ + (is_brief ? max_extra_seconds : -fewest_seconds_for_pairs / 2);
    const auto next = share<std::atomic<std::size_t>>();
    Pool pool([&] { return invocation_.library->fork(); });
    const auto goes_on = [&] {
      pool.post({});
      return pool.order() == Order::go_on;
    };
    const auto work = [&] {
      while (goes_on() && !*has_stopped_ && watch_.seconds() < end) {
        const std::size_t index = (*next)++;
        if (index >= names.size()) return;
        visit(visit_for(names[index], is_brief, names.size() - index), invocation_, subject_,
              catalogue_, goes_on);
        if (options_.first && has_new_finding(names[index], is_brief)) *has_stopped_ = true;
      }
    };
    for (std::size_t job = 0; job < std::min(jobs(), names.size()); ++job) pool.start(work);
    while (pool.is_running()) {
      std::this_thread::sleep_for(IdleTimer::slice);
      if (interrupted()) pool.give(Order::stop_now);
      if (const auto losses = pool.take_losses(); !losses.empty())
        throw EnvironmentError("a job " + describe_ending(losses.front()));
      show_progress(is_brief);
    }
  }

  /// The time may not be enough for all, so the seed chooses their order.
  void try_pairs() {
    Names built = without_result(names_, false);
    std::erase_if(built, [&](const std::string& name) {
      Names texts;
      const auto result = result_of(name, true, texts);
      return !result || result->architectures.front().status != Status::checked;
    });
    std::ranges::shuffle(built, std::mt19937_64(invocation_.report.seed.value_or(0)));
    if (!interrupted()) visit_all(built, false);
  }

  /// A result may come from another machine, so its files and its causes are found again here.
  void settle(FiledFinding& filed, const std::string& text) const {
    const std::string name = filed.file.value_or("");
    filed.file = fs::path(options_.out) / name;
    if (name.empty()) filed.file.reset();
    if (filed.file && !fs::exists(*filed.file)) write_or_fail(*filed.file, text);
    restore_cause(filed, invocation_.upstream);
  }

  std::vector<Report> read_results() {
    std::vector<Report> results;
    for (const std::string& name : names_) {
      for (const bool is_brief : {true, false}) {
        Names texts;
        auto result = result_of(name, is_brief, texts);
        if (!result && is_brief)
          results.emplace_back().architectures = {{name, Status::not_reached}};
        if (!result) break;
        for (std::size_t i = 0; i < texts.size(); ++i) settle(result->findings[i], texts[i]);
        invocation_.other_cpu_seconds += result->cpu_seconds;
        results.push_back(std::move(*result));
      }
    }
    return results;
  }

  std::string conclude() {
    add_results(invocation_.report, read_results());
    const auto has_had_no_turn = [](const Architecture& row) {
      return row.status == Status::not_reached && row.reason.empty();
    };
    const bool is_complete =
        std::ranges::none_of(invocation_.report.architectures, has_had_no_turn);
    if (!options_.round && !interrupted() && (is_complete || *has_stopped_))
      fs::remove_all(folder_);
    std::error_code is_not_empty;
    if (!had_out_) fs::remove(options_.out, is_not_empty);
    return options_.round || *has_stopped_ ? "" : what_a_sweep_lacks(invocation_);
  }

  Invocation& invocation_;
  const Options& options_;
  const CatalogueEntry& subject_;
  const Names& names_;
  const Catalogue& catalogue_;
  std::string folder_;
  bool had_out_ = fs::exists(options_.out);
  double seconds_ = 0;
  Stopwatch watch_;
  Stopwatch since_progress_;
  /// With `--first`: there is a new finding.
  std::shared_ptr<std::atomic<bool>> has_stopped_ = share<std::atomic<bool>>();
};

}  // namespace

void begin_sweep(Invocation& invocation) {
  invocation.report.is_sweep = true;
  invocation.report.architectures.clear();
  std::erase_if(invocation.report.notes, [](const auto& note) { return note.first != "not run"; });
  invocation.report.avoids_known = false;
  invocation.workers->of(Family::network).restart();
}

std::string what_a_sweep_lacks(Invocation& invocation) {
  const auto& rows = invocation.report.architectures;
  std::size_t unreached = 0;
  std::size_t failed = 0;
  for (const Architecture& row : rows) {
    if (row.status == Status::not_reached) ++(row.reason.empty() ? unreached : failed);
  }
  invocation.is_broken |= failed > 0;
  const std::string opening = "hookproof: this is not a pass, because ";
  if (failed > 0) return opening + "the check of " + counted(failed, "architecture") + " failed";
  if (unreached > 0) {
    return opening + counted(unreached, "architecture") +
           " had no turn. The same command goes on from here.";
  }
  if (!invocation.report.is_sweep ||
      std::ranges::count(rows, Status::checked, &Architecture::status) > 0)
    return "";
  invocation.is_broken = true;
  return opening + "none of the architectures can be built";
}

std::string sweep_key(const Invocation& invocation, const CatalogueEntry& subject) {
  const Options& options = invocation.options;
  std::string key = subject.name + subject.fingerprint() + describe_versions(invocation.report) +
                    invocation.report.device + joined(options.accepted) +
                    joined(options.limit_arguments()) + joined(invocation.earlier_folders) +
                    options.against.value_or(options.against_rev.value_or("")) +
                    (options.no_known ? " no known" : "") + (options.first ? " first" : "");
  for (const std::string& path : options.known) {
    for (const std::string& file : program_files(path)) key += read_bytes(file);
  }
  return in_hex(digest(key), 8);
}

std::size_t jobs_for_a_sweep(const Invocation& invocation) {
  const std::size_t room = std::max<std::size_t>(physical_megabytes() / megabytes_for_a_job, 1);
  // Each job would take its own share of a GPU's memory.
  return invocation.options.jobs.value_or(
      invocation.report.device == "cuda" ? 1 : std::min(cores(), room));
}

std::string stem_for(std::string name) {
  const std::string mark = in_hex(digest(name), 8);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return name.substr(0, 80) + "-" + mark;
}

Options options_for_member(const Invocation& invocation, const std::string& name) {
  Options own = invocation.options;
  own.subject = name;
  own.seed = invocation.report.seed;
  own.jobs = 1;
  own.json = own.round = true;
  own.profiles.clear();
  own.junit = own.markdown = own.html = own.brief = own.scheduler = std::nullopt;
  return own;
}

std::optional<Report> read_visit(const std::string& file, Names& texts) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) return std::nullopt;
  try {
    return read_result({std::istreambuf_iterator<char>(stream), {}}, texts);
  } catch (const std::exception&) {
    fs::remove(file);
    return std::nullopt;
  }
}

void restore_cause(FiledFinding& filed, const Upstream& upstream) {
  const UpstreamCause* cause = filed.upstream ? upstream.named(filed.upstream->name) : nullptr;
  if (cause) filed.upstream = *cause;
  if (cause && cause->is_accepted) filed.known = cause->file;
}

std::string sweep(Invocation& invocation, const CatalogueEntry& subject, const Names& names,
                  const Catalogue& catalogue) {
  return names.empty() ? "" : Sweep(invocation, subject, names, catalogue).run();
}

int run_sweep(const Options& options, const CatalogueEntry& subject, const Catalogue& catalogue,
              const std::function<void(const Report&)>& take_report) {
  if (options.exhaustive)
    throw UsageError("hookproof: --exhaustive is for probe hooks, and a sweep has none");
  const Names names = subject.members();
  const CatalogueEntry warmed = subject.member(subject.name, false, options.training);
  Invocation invocation(options, warmed);
  begin_sweep(invocation);
  if (options.against || options.against_rev)
    invocation.report.against = Against{options.against.value_or(options.against_rev.value_or(""))};
  const int status = invocation.finish(sweep(invocation, subject, names, catalogue));
  take_report(invocation.report);
  return status;
}

}  // namespace hookproof
