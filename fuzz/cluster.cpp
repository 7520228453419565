// Work on a Dask cluster. cluster.py is the client, and this is the other end of its output, so
// that only this process writes to the disk.
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "cluster_script.h"
#include "fuzz/crew.h"
#include "properties/command/interrupt.h"
#include "properties/command/status_line.h"
#include "properties/command/verbs.h"
#include "properties/engine/process.h"

namespace hookproof {
namespace {

/// Where a worker with the same files has the command. Python's own binary is not that.
std::string own_program() {
  const char* given = std::getenv("HOOKPROOF_PROGRAM");
  return given ? given : std::filesystem::read_symlink("/proc/self/exe").string();
}

std::vector<std::string> client_command(const Job& job, const std::vector<std::string>& own) {
  const Options& options = job.options;
  std::string python = "python3";
  for (const char* name : {"HOOKPROOF_HOST_PYTHON", "HOOKPROOF_PYTHON"}) {
    if (const char* chosen = std::getenv(name); chosen && *chosen) python = chosen;
  }
  std::vector<std::string> command{python,
                                   "-I",
                                   "-c",
                                   cluster_script,
                                   "--scheduler=" + options.scheduler.value_or(""),
                                   "--subject=" + job.report.subject,
                                   "--pass=--device=" + job.report.device,
                                   "--program=" + own_program()};
  if (options.no_known) command.emplace_back("--pass=--no-known");
  for (const std::string& path : options.known) command.push_back("--known=" + path);
  command.insert(command.end(), own.begin(), own.end());
  return command;
}

class Client : public Crew {
 public:
  /// Told of each program that comes back: for the `corpus`, for the `findings`, or as a pending
  /// one that is `settled`.
  using Receive = std::function<void(const std::string& part, const Source& source)>;

  Client(const std::vector<std::string>& command, Receive receive) : receive_(std::move(receive)) {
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
    if (process_ > 0 && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
  }

  bool tend() override {
    pollfd ready{output_, POLLIN, 0};
    if (poll(&ready, 1, 100) <= 0) return true;
    std::array<char, 1 << 16> block{};
    const ssize_t size = read(output_, block.data(), block.size());
    if (size > 0) unread_.append(block.data(), static_cast<std::size_t>(size));
    for (std::size_t end = 0; (end = unread_.find('\0')) != std::string::npos;
         unread_.erase(0, end + 1)) {
      take(unread_.substr(0, end));
    }
    if (size != 0) return true;
    int status = 0;
    waitpid(std::exchange(process_, -1), &status, 0);
    if (status != 0 && !dismissed_)
      throw EnvironmentError("the cluster's client " + describe_ending(status));
    return false;
  }

  void dismiss() override {
    if (!std::exchange(dismissed_, true)) kill(process_, SIGTERM);
  }

  [[nodiscard]] Effort effort() const override { return effort_; }

 private:
  /// A message is a word on a line, and then a program, or an effort and a count on each line.
  void take(const std::string& message) {
    const std::string word = message.substr(0, message.find('\n'));
    const std::string body = message.substr(std::min(message.size(), word.size() + 1));
    if (word != "effort") return receive_(word, parse(body));
    std::istringstream lines(body);
    Effort effort;
    lines >> effort.cpu_seconds >> effort.situation_marks >> effort.code_marks >> effort.megabytes;
    NamedCounts counts;
    std::string name;
    for (std::size_t count = 0; lines >> count >> std::ws && std::getline(lines, name);)
      counts[name] = count;
    effort.tally = Tally::from(counts);
    effort_.merge(effort);
  }

  Receive receive_;
  pid_t process_ = -1;
  int output_ = -1;
  std::string unread_;
  Effort effort_;
  bool dismissed_ = false;
};

}  // namespace

std::unique_ptr<Crew> start_cluster(const Job& job, const Folder& folder, std::uint64_t seed) {
  const auto command = client_command(
      job,
      {"--folder=" + folder.top, "--seconds=" + std::to_string(job.options.seconds),
       "--seed=" + std::to_string(seed), "--jobs=" + std::to_string(job.options.jobs.value_or(0)),
       "--pass=--profile=" + job.report.profile});
  return std::make_unique<Client>(command, [&](const std::string& part, const Source& source) {
    if (part == "corpus") return void(keep_program(folder.corpus, source.program));
    if (part == "settled") {
      return void(std::filesystem::remove(std::filesystem::path(folder.pending) /
                                          name_for(source.program)));
    }
    keep_finding(job, folder, finding_in(source, std::nullopt));
  });
}

SearchResult search_on_cluster(Job& job) {
  const Options& options = job.options;
  std::vector<std::string> own{
      "--pass=--exhaustive=" + std::to_string(options.exhaustive.value_or(1)),
      "--pass=--modules=" + std::to_string(options.modules)};
  if (options.first) own.emplace_back("--pass=--first");
  std::vector<Finding> findings;
  Client client(client_command(job, own), [&](const std::string& /*part*/, const Source& source) {
    if (std::ranges::count(findings, source.program, &Finding::program) > 0) return;
    findings.push_back(finding_in(
        source, job.workers->of(Family::hooks).run(source.program, {.fresh = true}).failure));
  });
  StatusLine status_line(job.report.subject);
  const Stopwatch watch;
  while (client.tend()) {
    status_line.update(watch.seconds(), client.effort().tally.programs, findings.size());
    if (interrupted() || (options.first && !findings.empty())) client.dismiss();
  }
  job.other_cpu_seconds = client.effort().cpu_seconds;
  return {client.effort().tally, findings};
}

}  // namespace hookproof
