// Runs work on a Dask cluster. This file starts the client, cluster.py, and reads its output, so
// that only this process writes to the disk.
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "cluster.py.h"
#include "cluster_task.py.h"
#include "fuzz/cluster/cluster.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/recorded.h"
#include "properties/command/status_line.h"
#include "properties/engine/worker/process.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

constexpr int poll_ms = 100;
/// The client writes several times a second once it has imported Dask. It is killed if it is silent
/// for the first timeout, or has not exited within the second after it was asked to stop.
constexpr int client_silence_ms = 60'000;
constexpr int client_wind_up_ms = 15'000;

/// Returns the hookproof command's path. Under Python, /proc/self/exe is only the interpreter.
std::string own_program() {
  const char* given = std::getenv("HOOKPROOF_PROGRAM");
  return given ? given : fs::read_symlink("/proc/self/exe").string();
}

/// Returns how long a task may run past its budget, in order to start, to wait out a hang and to
/// shrink. The start-up time is estimated from this process, which has loaded the same subject.
double grace_seconds(const Invocation& invocation) {
  const double start_up = 10 + 4 * cpu_seconds_of(0);
  return start_up + std::chrono::duration<double>(invocation.timeout()).count() +
         GracePeriod::length(invocation.options.seconds);
}

std::vector<std::string> client_command(const Invocation& invocation,
                                        const std::vector<std::string>& own) {
  const Options& options = invocation.options;
  std::string python = "python3";
  for (const char* name : {"HOOKPROOF_HOST_PYTHON", "HOOKPROOF_PYTHON"}) {
    if (const char* chosen = std::getenv(name); chosen && *chosen) python = chosen;
  }
  std::vector<std::string> command{python,
                                   "-I",
                                   "-c",
                                   cluster_py,
                                   std::string("--task=") + cluster_task_py,
                                   "--scheduler=" + options.scheduler.value_or(""),
                                   "--subject=" + invocation.report.subject,
                                   "--grace=" + std::to_string(grace_seconds(invocation)),
                                   "--program=" + own_program()};
  // Without --device, a task starts a second worker for offloading, as this process did.
  if (!invocation.has_second_worker())
    command.push_back("--pass=--device=" + invocation.report.device);
  for (const std::string& limit : options.limit_arguments()) command.push_back("--pass=" + limit);
  if (options.no_known) command.emplace_back("--pass=--no-known");
  for (const std::string& path : options.known) command.push_back("--known=" + path);
  command.insert(command.end(), own.begin(), own.end());
  return command;
}

/// A message from the client: a word, a name and the body's size, each ended by NUL, then the body.
struct Message {
  /// `corpus`, `findings` or `pending` for a file to save there, and `settled` for a pending file
  /// to delete. `stats` carries statistics, `alive` is a heartbeat, `failed` means that a task
  /// exited with status 1, and `failure` carries the reason why the client gives up.
  std::string word;
  /// The file's path inside that folder.
  std::string name;
  std::string body;
};

/// Removes the first message from `bytes`. Returns nothing if it has not all arrived.
std::optional<Message> take_message(std::string& bytes) {
  std::array<std::string, 3> fields;
  std::size_t start = 0;
  for (std::string& field : fields) {
    const std::size_t end = bytes.find('\0', start);
    if (end == std::string::npos) return std::nullopt;
    field = bytes.substr(start, end - start);
    start = end + 1;
  }
  const std::size_t size = std::stoull(fields[2]);
  if (bytes.size() - start < size) return std::nullopt;
  Message message{fields[0], fields[1], bytes.substr(start, size)};
  bytes.erase(0, start + size);
  return message;
}

/// Parses the body of an `stats` message: four numbers, then a count and its name on each line.
JobStats parse_job_stats(const std::string& body, const Rules& rules) {
  std::istringstream lines(body);
  JobStats job_stats;
  lines >> job_stats.cpu_seconds >> job_stats.situation_signals >> job_stats.code_signals >>
      job_stats.megabytes;
  NamedCounts counts;
  std::string name;
  for (std::size_t count = 0; lines >> count >> std::ws && std::getline(lines, name);)
    counts[name] = count;
  job_stats.search_stats = SearchStats::from(counts, rules);
  return job_stats;
}

class Client : public JobPool {
 public:
  /// Called for each message that is about a file.
  using Receive = std::function<void(const Message&)>;

  Client(const std::vector<std::string>& command, Rules rules, Receive receive)
      : rules_(std::move(rules)), receive_(std::move(receive)) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("open a pipe for the cluster's client");
    const pid_t parent = getpid();
    process_ = fork();
    if (process_ < 0) fail_system("start the cluster's client");
    if (process_ == 0) {
      become_child_of(parent);
      dup2(ends[1], STDOUT_FILENO);
      try {
        execute(command);
      } catch (const EnvironmentError& error) {
        std::cerr << "hookproof: " << error.what() << '\n';
        _exit(exit_code::broken);
      }
    }
    close(ends[1]);
    output_ = ends[0];
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() override {
    close(output_);
    if (process_ > 0) reap();
  }

  bool poll() override {
    if (process_ < 0) return conclude();
    pollfd ready{output_, POLLIN, 0};
    const Stopwatch watch;
    const bool has_bytes = ::poll(&ready, 1, poll_ms) > 0;
    // Only time spent in this poll counts towards the client's timeouts. Time for which this
    // process was busy or suspended does not.
    const double waited_ms = std::min<double>(1000 * watch.seconds(), poll_ms);
    silent_ms_ = has_bytes ? 0 : silent_ms_ + waited_ms;
    if (stop_requested_) stopping_ms_ += waited_ms;
    if (silent_ms_ > client_silence_ms || stopping_ms_ > client_wind_up_ms) {
      reap();
      failure_ = "the cluster's client stopped answering";
    } else if (has_bytes && !read_messages()) {
      const int status = reap();
      if (status != 0 && failure_.empty())
        failure_ = "the cluster's client " + describe_ending(status);
    }
    return true;
  }

  void request_stop() override {
    stop_requested_ = true;
    // Send the signal on every call, because one that arrives before the client starts is lost.
    if (process_ > 0) kill(process_, SIGTERM);
  }

  [[nodiscard]] JobStats job_stats() const override { return job_stats_; }

 private:
  /// Returns false at the end of the client's output.
  bool read_messages() {
    std::array<char, 1 << 16> block{};
    const ssize_t size = read(output_, block.data(), block.size());
    if (size < 0) return errno == EINTR;
    unread_.append(block.data(), static_cast<std::size_t>(size));
    while (const auto message = take_message(unread_)) {
      if (message->word == "stats") {
        job_stats_.merge(parse_job_stats(message->body, rules_));
      } else if (message->word == "failure") {
        failure_ = message->body;
      } else if (message->word == "failed") {
        job_stats_.has_failed_task = true;
      } else if (message->word != "alive") {
        job_stats_.has_failure |= message->word == "findings" || message->word == "pending";
        receive_(*message);
      }
    }
    return size > 0;
  }

  /// Kills the client if it is still there, and returns its status.
  int reap() {
    // A client that has closed its output is about to exit. Wait briefly, to get its real status.
    int status = 0;
    for (int tries = 20; tries > 0 && waitpid(process_, &status, WNOHANG) == 0; --tries) {
      if (tries == 1 && kill(process_, SIGKILL) == 0) waitpid(process_, &status, 0);
      ::poll(nullptr, 0, 10);
    }
    process_ = -1;
    return status;
  }

  /// Throws the client's error, unless it was asked to stop anyway. Otherwise returns false.
  bool conclude() {
    if (failure_.empty() || stop_requested_ || interrupted()) return false;
    throw EnvironmentError(failure_);
  }

  Rules rules_;
  Receive receive_;
  pid_t process_ = -1;
  int output_ = -1;
  std::string unread_;
  JobStats job_stats_;
  std::string failure_;
  double silent_ms_ = 0;
  double stopping_ms_ = 0;
  bool stop_requested_ = false;
};

/// Saves a file from the cluster unchanged, or for `settled` deletes the pending file.
void store(const Folder& folder, const Message& message) {
  const fs::path name = fs::path(message.name).lexically_normal();
  if (name.empty() || name.is_absolute() || *name.begin() == "..")
    throw EnvironmentError("a worker sent a file that is outside the campaign: " + message.name);
  if (message.word == "settled") return void(fs::remove(folder.pending / name));
  if (message.word == "corpus") return write_or_fail(folder.corpus / name, message.body);
  try {
    write_or_fail((message.word == "pending" ? folder.pending : folder.findings) / name,
                  message.body);
  } catch (const EnvironmentError& error) {
    throw not_kept(error.what(), parse(message.body).program);
  }
}

/// Runs a campaign's rounds on the cluster. If RequiredCoverage is not met when the budget ends, it
/// starts further clients to extend the search, as a local campaign would go on.
class Rounds : public JobPool {
 public:
  Rounds(const Invocation& invocation, const Folder& folder, std::uint64_t seed)
      : invocation_(invocation), folder_(folder), seed_(seed) {
    start(invocation.options.seconds);
  }

  bool poll() override {
    if (client_->poll()) return true;
    if (!over_) over_.emplace();
    const JobStats total = job_stats();
    if (stop_requested_ || interrupted() || total.has_failure ||
        !invocation_.required(invocation_.report.profiles)
             .keep_going(total.search_stats, over_->seconds())) {
      return false;
    }
    earlier_ = total;
    seed_ += seeds_for_each_client;
    start(std::clamp(over_->seconds(), shortest_extension_seconds, longest_extension_seconds));
    return true;
  }

  void request_stop() override {
    stop_requested_ = true;
    client_->request_stop();
  }

  [[nodiscard]] JobStats job_stats() const override {
    JobStats total = earlier_;
    total.merge(client_->job_stats());
    return total;
  }

 private:
  static constexpr std::uint64_t seeds_for_each_client = 1U << 24U;
  static constexpr double shortest_extension_seconds = 2;
  static constexpr double longest_extension_seconds = 20;

  void start(double seconds) {
    const auto command = client_command(
        invocation_, {"--folder=" + folder_.top, "--seconds=" + std::to_string(seconds),
                      "--seed=" + std::to_string(seed_),
                      "--jobs=" + std::to_string(invocation_.options.jobs.value_or(0)),
                      "--pass=--round", "--pass=--profile=" + invocation_.report.profile});
    client_ = std::make_unique<Client>(command, invocation_.report.rules,
                                       [this](const Message& message) { store(folder_, message); });
  }

  const Invocation& invocation_;
  const Folder& folder_;
  std::uint64_t seed_;
  std::unique_ptr<Client> client_;
  /// The statistics of the earlier clients.
  JobStats earlier_;
  /// The time since the first client ended.
  std::optional<Stopwatch> over_;
  bool stop_requested_ = false;
};

/// Replays a finding here. If it passes or the run is stopped, uses the failure in its comments.
Finding replayed(Invocation& invocation, const Source& source) {
  try {
    Worker& worker = invocation.workers->of(source.program.family());
    return finding_in(source, worker.run(source.program, {.fresh = true}).failure);
  } catch (const Stopped&) {
    return recorded_finding(source);
  }
}

}  // namespace

std::unique_ptr<JobPool> start_cluster(const Invocation& invocation, const Folder& folder,
                                       std::uint64_t seed) {
  return std::make_unique<Rounds>(invocation, folder, seed);
}

SearchResult search_on_cluster(Invocation& invocation) {
  const Options& options = invocation.options;
  std::vector<std::string> own{
      "--pass=--exhaustive=" + std::to_string(options.exhaustive.value_or(1)),
      "--pass=--modules=" + std::to_string(options.modules)};
  if (options.first) own.emplace_back("--pass=--first");
  if (options.seconds_given) own.push_back("--seconds=" + std::to_string(options.seconds));
  std::vector<Source> found;
  Client client(client_command(invocation, own), invocation.report.rules,
                [&](const Message& message) {
                  Source source = parse(message.body);
                  if (std::ranges::count(found, source.program, &Source::program) == 0)
                    found.push_back(std::move(source));
                });
  StatusLine status_line(invocation.report.subject);
  const Stopwatch watch;
  SearchResult result;
  try {
    while (client.poll()) {
      status_line.update(watch.seconds(), client.job_stats().search_stats.programs, found.size());
      if (interrupted() || (options.first && !found.empty())) client.request_stop();
    }
  } catch (const EnvironmentError& error) {
    if (found.empty()) throw;
    result.broken = error.what();
  }
  const JobStats job_stats = client.job_stats();
  invocation.other_cpu_seconds = job_stats.cpu_seconds;
  invocation.has_failed_on_cluster = job_stats.has_failed_task;
  result.merge(job_stats.search_stats);
  for (const Source& source : found) result.findings.push_back(replayed(invocation, source));
  return result;
}

}  // namespace hookproof
