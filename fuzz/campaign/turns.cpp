// hookproof fuzz on many architectures. Each has a campaign of its own, and they take turns: first
// those that have had none with these libraries, and then those whose coverage has grown fastest.
#include <cmath>
#include <random>
#include <thread>

#include "fuzz/campaign/verbs.h"
#include "fuzz/cluster/cluster.h"
#include "fuzz/folder/members.h"
#include "fuzz/page/page.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

/// A first turn goes on until its survey is over. A later one replays the corpus first, so each is
/// twice as long as the one before.
constexpr double seconds_of_a_first_turn = 1;
constexpr double seconds_of_a_second_turn = 10;
constexpr double seconds_of_the_longest_turn = 160;
constexpr double seconds_of_the_shortest_turn = 2;

class Turns {
 public:
  Turns(Invocation& invocation, const CatalogueEntry& subject, const Catalogue& catalogue,
        std::vector<Member> members)
      : invocation_(invocation),
        options_(invocation.options),
        subject_(subject),
        catalogue_(catalogue),
        members_(std::move(members)),
        memory_(map_shared(members_.size() * sizeof(double))),
        priorities_(static_cast<double*>(memory_.get()), members_.size()) {
    std::ranges::transform(members_, priorities_.begin(), &Member::priority);
  }

  /// Throws EnvironmentError.
  void run() {
    Pool pool([&] { return invocation_.library->fork(); });
    const auto goes_on = [&] {
      pool.post({});
      return pool.order() == Order::go_on;
    };
    const auto work = [&] {
      while (goes_on() && !*has_stopped_ && take_a_turn(goes_on)) continue;
    };
    for (std::size_t job = 0; job < std::min(jobs_for_a_sweep(invocation_), members_.size()); ++job)
      pool.start(work);
    while (pool.is_running()) {
      std::this_thread::sleep_for(IdleTimer::slice);
      if (interrupted()) pool.give(Order::stop_now);
      if (const auto losses = pool.take_losses(); !losses.empty())
        throw EnvironmentError("a job " + describe_ending(losses.front()));
      const auto waiting = std::ranges::count_if(
          priorities_, [](double& each) { return std::isinf(std::atomic_ref(each).load()); });
      invocation_.status.say(watch_.seconds(),
                             with_commas(members_.size() - static_cast<std::size_t>(waiting)) +
                                 " of " + counted(members_.size(), "architecture") +
                                 " have had a turn");
    }
  }

 private:
  /// Returns the index and the priority of the best member, which no other job can then take.
  [[nodiscard]] std::optional<std::pair<std::size_t, double>> claim() const {
    for (;;) {
      std::pair<std::size_t, double> best{0, -1};
      for (std::size_t i = 0; i < priorities_.size(); ++i) {
        if (const double own = std::atomic_ref(priorities_[i]).load(); own > best.second)
          best = {i, own};
      }
      if (best.second < 0) return std::nullopt;
      if (std::atomic_ref(priorities_[best.first]).compare_exchange_strong(best.second, -1))
        return best;
    }
  }

  /// Returns zero if there is no time. Like any search, it may go past its budget to try each
  /// toggle.
  [[nodiscard]] double seconds_for(const Member& member, bool is_first) const {
    const double left = options_.seconds - watch_.seconds();
    if (is_first)
      return left > (options_.round ? 0 : -max_extra_seconds) ? seconds_of_a_first_turn : 0;
    const auto runs = static_cast<double>(member.folder.read_record().value_or(Record()).runs);
    const double usual =
        std::min(seconds_of_a_second_turn * std::exp2(runs - 1), seconds_of_the_longest_turn);
    return left < seconds_of_the_shortest_turn ? 0 : std::min(usual, left);
  }

  bool take_a_turn(const std::function<bool()>& goes_on) {
    const auto claimed = claim();
    if (!claimed) return false;
    const Member& member = members_[claimed->first];
    Options own = options_for_member(invocation_, member.name);
    own.seconds = seconds_for(member, std::isinf(claimed->second));
    if (own.seconds == 0) return false;
    own.is_turn = true;
    own.out = member.folder.top;
    own.device = invocation_.report.device;
    visit({member.name, member.result, own, run_campaign}, invocation_, subject_, catalogue_,
          goes_on);
    std::atomic_ref(priorities_[claimed->first]).store(member.priority());
    std::vector<std::string> texts;
    const auto result = options_.first ? read_visit(member.result, texts) : std::nullopt;
    if (result && result->findings.size() > result->known_findings()) *has_stopped_ = true;
    return true;
  }

  Invocation& invocation_;
  const Options& options_;
  const CatalogueEntry& subject_;
  const Catalogue& catalogue_;
  std::vector<Member> members_;
  /// All jobs see these. That of a member whose turn it is now is negative.
  std::shared_ptr<void> memory_;
  std::span<double> priorities_;
  std::shared_ptr<std::atomic<bool>> has_stopped_ = share<std::atomic<bool>>();
  Stopwatch watch_;
};

/// Those with earlier findings come first, so that a short run after an upgrade says what is fixed.
/// The time may not be enough for all, so the seed orders the others.
std::vector<Member> members_in_order(const Folder& folder, const Record& record,
                                     std::uint64_t seed) {
  std::vector<Member> members;
  members.reserve(record.members.size());
  for (const std::string& name : record.members) members.emplace_back(folder, name);
  std::ranges::shuffle(members, std::mt19937_64(seed));
  std::ranges::stable_partition(members, [](const Member& member) {
    return fs::exists(member.folder.findings) && !fs::is_empty(member.folder.findings);
  });
  return members;
}

}  // namespace

int run_campaigns(const Options& options, const CatalogueEntry& subject,
                  const Catalogue& catalogue) {
  if (!options.paths.empty())
    throw UsageError("hookproof: --from is for a campaign on one architecture");
  const Folder folder(options.out);
  Record record = folder.read_record().value_or(Record());
  record.members = subject.members();
  const CatalogueEntry warmed = subject.member(subject.name, false, options.training);
  Invocation invocation(options, warmed);
  begin_sweep(invocation);
  Report& report = invocation.report;
  subject.digest_of_libraries();  // Each turn needs it, and its fork then has it.
  fs::create_directories(folder.top);
  folder.lock();
  const std::vector<Member> members = members_in_order(folder, record, report.seed.value_or(0));
  const std::string key = sweep_key(invocation, subject);
  for (const Member& member : members)
    key == record.sweep_key ? member.outdate_if_in_doubt() : member.outdate();
  record.subject = report.subject;
  record.device = report.device;
  record.profile = report.profile;
  record.tested = describe_versions(report);
  record.training = options.training;
  record.sweep_key = key;
  ++record.runs;
  write_or_fail(folder.record, to_text(record));

  std::string problem;
  try {
    options.scheduler ? run_turns_on_cluster(invocation, folder, members)
                      : Turns(invocation, subject, catalogue, members).run();
  } catch (const EnvironmentError& error) {
    problem = std::string("hookproof: the campaign could not go on: ") + error.what();
    invocation.is_broken = true;
  }
  add_results_of_members(report, folder, record.members, invocation.upstream);
  invocation.other_cpu_seconds = report.cpu_seconds;
  if (problem.empty() && !options.round) problem = what_a_sweep_lacks(invocation);
  if (record.runs > 1)
    report.notes.emplace_back("campaign", "the counts are those of " + counted(record.runs, "run"));
  report.problem = problem;
  report.notes.emplace_back("report", write_page(folder, report));
  return invocation.finish(problem);
}

}  // namespace hookproof
