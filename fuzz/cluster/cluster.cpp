#include "fuzz/cluster/cluster.h"

#include <filesystem>

#include "fuzz/cluster/tasks.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/recorded.h"
#include "properties/command/status_line.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

constexpr double usual_round_seconds = 2;
constexpr double longest_round_seconds = 300;
/// A search with no budget has more shards than threads, so that a slow worker holds up little.
constexpr std::size_t shards_for_each_thread = 4;
/// Each task of a sweep has to import the libraries, and takes at least this long for each name.
constexpr std::size_t most_in_a_batch = 50;
constexpr double seconds_for_an_architecture = 2;
constexpr double seconds_for_a_turn = 20;

/// Saves a file from the cluster unchanged, or deletes a pending one.
void store(const Folder& folder, const std::string& name, const std::optional<std::string>& text) {
  const fs::path path = fs::path(name).lexically_normal();
  if (path.empty() || path.is_absolute() || *path.begin() == "..")
    throw EnvironmentError("a worker sent a file that is outside the campaign: " + name);
  if (!text) {
    fs::remove(folder.top / path);
    return;
  }
  try {
    write_or_fail(folder.top / path, *text);
  } catch (const EnvironmentError& error) {
    if (path.parent_path().filename() == "corpus" || path.extension() != ".hooks") throw;
    throw not_kept(error.what(), parse(*text).program);
  }
}

/// Returns how long the next round should be, or zero if there should be none. As on one machine, a
/// campaign goes on past its budget until it has run what is required.
double round_seconds(const Invocation& invocation, const Tasks& tasks) {
  const double left = tasks.seconds_left();
  const double usual =
      std::clamp(invocation.options.seconds / 4, usual_round_seconds, longest_round_seconds);
  if (left > Tasks::shortest_seconds) return std::min(left, usual);
  if (tasks.submitted() == 0) return Tasks::shortest_seconds;
  const JobStats stats = tasks.stats();
  const bool needs_more =
      tasks.is_idle() && !stats.has_failure &&
      invocation.required(invocation.report.profiles).keep_going(result_of(stats), -left);
  return needs_more ? std::max(-left, usual_round_seconds) : 0;
}

/// Replays a finding here. If it passes or the run is stopped, uses the failure in its comments.
Finding replayed(Invocation& invocation, const Source& source) {
  try {
    Worker& worker = invocation.workers->of(source.program.family());
    return finding_in(source, worker.run(source.program, {.fresh = true}).failure);
  } catch (const Stopped&) {
    return recorded_finding(source);
  }
}

/// Adds what a task needs in order to go on with an architecture's campaign, if it has begun.
void add_campaign(Files& files, const Member& member, const Folder& sweep) {
  if (!fs::exists(member.folder.record)) return;
  const std::string there = "out" / fs::path(member.folder.top).lexically_relative(sweep.top);
  files[there + "/campaign.json"] = read_bytes(member.folder.record);
  for (const auto* part :
       {&member.folder.corpus, &member.folder.findings, &member.folder.pending}) {
    if (fs::exists(*part)) add_programs(files, *part, there);
  }
}

}  // namespace

void run_rounds(const Invocation& invocation, const Folder& folder, std::uint64_t seed,
                const Supervisor& supervisor) {
  const auto offer = [&](Tasks& tasks) {
    const double seconds = round_seconds(invocation, tasks);
    if (seconds == 0) return;
    Files files;
    for (const auto* part : {&folder.corpus, &folder.findings, &folder.pending})
      add_programs(files, *part, "out");
    tasks.submit({"--round", "--profile=" + invocation.report.profile,
                  "--seed=" + std::to_string(seed + tasks.submitted())},
                 seconds, std::move(files));
  };
  Tasks(invocation, {.verb = "fuzz",
                     .noun = "round",
                     .seconds = invocation.options.seconds,
                     .counts_once = false,
                     .offer = offer,
                     .receive = std::bind_front(store, std::cref(folder))})
      .run(supervisor);
}

void run_turns_on_cluster(Invocation& invocation, const Folder& folder,
                          const std::vector<Member>& members) {
  const Options& options = invocation.options;
  // That of a member which a task has is negative.
  std::vector<double> priorities(members.size());
  std::ranges::transform(members, priorities.begin(), &Member::priority);
  if (std::ranges::max(priorities) < 0) return;
  std::map<std::size_t, std::vector<std::size_t>> batches;
  const auto offer = [&](Tasks& tasks) {
    const double left = tasks.seconds_left();
    const auto most = static_cast<std::size_t>(longest_round_seconds / seconds_for_a_turn);
    const std::size_t size = std::clamp<std::size_t>(
        members.size() / (tasks.threads() * shards_for_each_thread), 1, most);
    std::vector<std::size_t> batch;
    std::string names;
    Files files;
    while (batch.size() < size) {
      const auto best = std::ranges::max_element(priorities);
      // Like any search, it may go past its budget to try each toggle.
      const bool has_time =
          tasks.submitted() == 0 ||
          left > (std::isinf(*best) ? -max_extra_seconds : seconds_for_a_turn / 4);
      if (*best < 0 || !has_time) break;
      *best = -1;
      const Member& member =
          members[batch.emplace_back(static_cast<std::size_t>(best - priorities.begin()))];
      names += member.name + ",";
      add_campaign(files, member, folder);
    }
    if (batch.empty()) return;
    std::vector<std::string> arguments{
        "--round", "--seed=" + std::to_string(invocation.report.seed.value_or(0))};
    for (const std::string& cause : options.accepted) arguments.push_back("--accept=" + cause);
    const double usual = seconds_for_a_turn * static_cast<double>(batch.size());
    batches[tasks.submitted()] = std::move(batch);
    tasks.submit(std::move(arguments), std::clamp(left, seconds_for_an_architecture, usual),
                 std::move(files), names);
  };
  const auto on_end = [&](std::size_t task) {
    for (const std::size_t index : batches[task]) priorities[index] = members[index].priority();
  };
  const auto receive = [&](const std::string& name, const std::optional<std::string>& text) {
    if (name.starts_with("architectures/")) store(folder, name, text);
  };
  const Stopwatch watch;
  Tasks tasks(invocation, {.verb = "fuzz",
                           .noun = "batch",
                           .seconds = options.seconds,
                           .counts_once = false,
                           .offer = offer,
                           .receive = receive,
                           .on_end = on_end});
  tasks.run([&](const JobStats&) {
    invocation.status.say(watch.seconds(), counted(tasks.submitted(), "task") + " so far");
    return interrupted() ? Order::stop_now : Order::go_on;
  });
}

void sweep_on_cluster(const Invocation& invocation, const std::vector<std::string>& names,
                      const std::string& folder, const std::function<void()>& tick) {
  const Options& options = invocation.options;
  std::size_t sent = 0;
  const auto offer = [&](Tasks& tasks) {
    const std::size_t size =
        std::min(std::clamp(names.size() / (tasks.threads() * shards_for_each_thread),
                            std::size_t{1}, most_in_a_batch),
                 names.size() - sent);
    if (size == 0) return;
    // With its last comma, even a batch of one is a sweep.
    const std::string batch = joined(std::span(names).subspan(sent, size), ",") + ",";
    sent += size;
    std::vector<std::string> arguments{
        "--round", "--seed=" + std::to_string(invocation.report.seed.value_or(0))};
    if (options.programs) arguments.push_back("--programs=" + std::to_string(*options.programs));
    for (const std::string& cause : options.accepted) arguments.push_back("--accept=" + cause);
    const double share = static_cast<double>(size * std::min(tasks.threads(), names.size())) /
                         static_cast<double>(names.size());
    const double least = seconds_for_an_architecture * static_cast<double>(size);
    tasks.submit(std::move(arguments),
                 options.seconds_given ? std::max(options.seconds * share, least) : INFINITY, {},
                 batch);
  };
  const auto receive = [&](const std::string& name, const std::optional<std::string>& text) {
    if (text && name.starts_with("results/"))
      write_or_fail(fs::path(folder) / fs::path(name).filename(), *text);
  };
  Tasks(invocation, {.verb = "check",
                     .noun = "batch",
                     .seconds = INFINITY,
                     .counts_once = true,
                     .offer = offer,
                     .receive = receive})
      .run([&](const JobStats&) {
        tick();
        return interrupted() ? Order::stop_now : Order::go_on;
      });
}

SearchResult search_on_cluster(Invocation& invocation) {
  const Options& options = invocation.options;
  std::size_t shards = 0;
  const auto offer = [&](Tasks& tasks) {
    // Under a budget all shards run at once, so that the shortest programs still come first.
    if (shards == 0) shards = tasks.threads() * (options.is_timed() ? 1 : shards_for_each_thread);
    const double left = tasks.seconds_left();
    if (tasks.submitted() == shards || (tasks.submitted() > 0 && left < 0)) return;
    std::vector<std::string> arguments{
        "--exhaustive=" + std::to_string(options.exhaustive.value_or(1)),
        "--modules=" + std::to_string(options.modules),
        "--shard=" + std::to_string(tasks.submitted() + 1) + "/" + std::to_string(shards)};
    if (options.first) arguments.emplace_back("--first");
    tasks.submit(std::move(arguments), std::max(left, Tasks::shortest_seconds));
  };
  std::vector<Source> found;
  const auto receive = [&](const std::string&, const std::optional<std::string>& text) {
    Source source = parse(text.value_or(""));
    if (std::ranges::count(found, source.program, &Source::program) == 0)
      found.push_back(std::move(source));
  };
  Tasks tasks(invocation, {.verb = "check",
                           .noun = "shard",
                           .seconds = options.is_timed() ? options.seconds : INFINITY,
                           .counts_once = true,
                           .offer = offer,
                           .receive = receive});
  StatusLine status_line(invocation.report.subject);
  const Stopwatch watch;
  SearchResult result;
  try {
    tasks.run([&](const JobStats& stats) {
      status_line.update(watch.seconds(), stats.search_stats.programs, found.size());
      return interrupted() || (options.first && !found.empty()) ? Order::stop_now : Order::go_on;
    });
  } catch (const EnvironmentError& error) {
    if (found.empty()) throw;
    result.broken = error.what();
  }
  const JobStats stats = tasks.stats();
  invocation.other_cpu_seconds = stats.cpu_seconds;
  invocation.has_failed_on_cluster = stats.has_failed_task;
  result.merge(stats.search_stats);
  for (const Source& source : found) result.findings.push_back(replayed(invocation, source));
  return result;
}

}  // namespace hookproof
