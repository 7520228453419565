#include "fuzz/cluster/tasks.h"

#include <filesystem>
#include <iostream>

#include "client.py.h"
#include "model/program/printable.h"
#include "task.py.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// The search gives up if the scheduler is silent or has no worker, or if no task answers.
constexpr double scheduler_seconds = 30;
constexpr double task_seconds = 60;
/// This takes the place of both, once the budget is used or the search is told to stop.
constexpr double closing_seconds = 5;
/// A task that waits for longer than this to begin is stopped when the budget is used.
constexpr double queue_seconds = 2;
constexpr double seconds_in_a_step = 0.05;

/// Returns the hookproof command's path. Under Python, /proc/self/exe is only the interpreter.
std::string own_program() {
  const char* given = std::getenv("HOOKPROOF_PROGRAM");
  return given ? given : fs::read_symlink("/proc/self/exe").string();
}

/// A task needs time to start, to wait out a hang and to shrink. The start is estimated from this
/// process, which has loaded the same subject.
double grace_seconds(const Invocation& invocation) {
  return 10 + 4 * invocation.start_up_seconds +
         std::chrono::duration<double>(invocation.timeout()).count() +
         GracePeriod::length(invocation.options.seconds);
}

std::vector<std::string> client_command(const Options& options) {
  std::string python = "python3";
  for (const char* name : {"HOOKPROOF_HOST_PYTHON", "HOOKPROOF_PYTHON"}) {
    if (const char* chosen = std::getenv(name); chosen && *chosen) python = chosen;
  }
  return {python, "-I", "-c", client_py, task_py, options.scheduler.value_or("")};
}

void send(const Peer& client, const json& message) {
  std::string bytes;
  json::to_msgpack(message, bytes);
  client.send(bytes);
}

JobStats stats_in(const json& stats, const Rules& rules) {
  const auto count = [&](const char* name) { return stats.value<std::size_t>(name, 0); };
  return {.search_stats = SearchStats::from(stats.value("counts", NamedCounts()), rules),
          .cpu_seconds = stats.value("cpu_seconds", 0.0),
          .situation_signals = count("situation_marks"),
          .code_signals = count("code_marks"),
          .megabytes = count("megabytes")};
}

}  // namespace

void add_programs(Files& files, const std::string& path, const std::string& there) {
  for (const std::string& file : program_files(path))
    files[there / fs::path(file).lexically_relative(fs::path(path).parent_path())] =
        read_bytes(file);
}

Tasks::Tasks(const Invocation& invocation, Work work)
    : invocation_(invocation),
      work_(std::move(work)),
      subject_(invocation.report.subject),
      grace_seconds_(grace_seconds(invocation)),
      client_("the cluster's client", client_command(invocation.options)) {
  const auto& known = invocation.options.known;
  for (std::size_t i = 0; i < known.size(); ++i)
    add_programs(common_, fs::canonical(known[i]), "known/" + std::to_string(i));
  // The subject's file is sent to the workers, but the modules that it imports are not.
  if (const std::string file = subject_.substr(0, subject_.rfind(':')); file.ends_with(".py")) {
    add_programs(common_, file, "adapter");
    subject_ = "adapter" / fs::path(subject_).filename();
  }
}

double Tasks::seconds_left() const {
  return work_.seconds - (since_start_ ? since_start_->seconds() : 0);
}

JobStats Tasks::stats() const {
  JobStats total = ended_;
  for (const auto& [number, task] : running_) total.merge(task.stats);
  return total;
}

void Tasks::submit(std::vector<std::string> arguments, double seconds, Files files,
                   const std::string& subject) {
  const Options& options = invocation_.options;
  arguments.insert(arguments.begin(), {work_.verb, subject.empty() ? subject_ : subject, "--jobs=1",
                                       "--out=out", "--json"});
  std::ranges::copy(options.limit_arguments(), std::back_inserter(arguments));
  // Without --device, a task starts a second worker for offloading, as this process did.
  if (!invocation_.has_second_worker())
    arguments.push_back("--device=" + invocation_.report.device);
  if (options.no_known) arguments.emplace_back("--no-known");
  if (!common_.empty() && common_.rbegin()->first.starts_with("known/"))
    arguments.emplace_back("--known=known");
  if (std::isfinite(seconds)) arguments.push_back("--seconds=" + std::to_string(seconds));
  for (const auto& [number, other] : running_) {
    for (const std::string& name : other.pending) files.erase(name);
  }
  Task& task = running_.try_emplace(submitted_, Task{clock_.seconds()}).first->second;
  for (const auto& [name, text] : files) {
    if (name.starts_with("out/pending/")) task.pending.insert(name);
  }
  files.insert(common_.begin(), common_.end());
  send(client_, {{"task", submitted_++},
                 {"program", own_program()},
                 {"arguments", arguments},
                 {"subject_at_home", invocation_.report.subject},
                 {"files", files},
                 {"limit", seconds + grace_seconds_}});
}

void Tasks::cancel(std::size_t number) {
  if (!std::exchange(running_.at(number).is_cancelled, true)) send(client_, {{"task", number}});
}

void Tasks::end(std::size_t number) {
  cancel(number);
  ended_.merge(running_.extract(number).mapped().stats);
  if (work_.on_end) work_.on_end(number);
}

void Tasks::take_files(const json& news, Task& task) {
  for (const auto& [name, text] : news.value("saved", Files())) {
    if (name.starts_with("pending/")) task.pending.insert("out/" + name);
    ended_.has_failure |= !name.starts_with("corpus/");
    work_.receive(name, text);
  }
  for (const std::string name : news.value("settled", json::array()))
    work_.receive(name, std::nullopt);
}

void Tasks::take_news(const json& news) {
  scheduler_heard_at_ = clock_.seconds();
  threads_ = news.value("threads", threads_);
  if (threads_ > 0) worker_seen_at_ = clock_.seconds();
  if (threads_ > 0 && !since_start_) since_start_.emplace();
  if (news.contains("task")) {
    const std::size_t number = news["task"];
    // The files of a task that was given up are still worth having.
    Task given_up{0};
    Task& task = running_.contains(number) ? running_.at(number) : given_up;
    take_files(news, task);
    if (news.contains("begins")) {
      task.is_late = ++task.attempts > 1 || clock_.seconds() - task.heard_at > queue_seconds;
      if (!work_.counts_once) ended_.merge(task.stats);
      task.stats = {};
    }
    task.heard_at = task_heard_at_ = clock_.seconds();
    if (news.contains("stats")) task.stats = stats_in(news["stats"], invocation_.report.rules);
    ended_.has_failed_task |= news.value("has_failed", false);
    if (news.contains("lost") && !task.is_cancelled) {
      std::cerr << "hookproof: a " << work_.noun << ' ' << printable(news.value("lost", ""))
                << ", and is replaced\n";
    } else if (news.contains("ends") && &task != &given_up) {
      end(number);
      task_ended_at_ = clock_.seconds();
    }
  }
  if (news.contains("failure")) throw EnvironmentError(news.value("failure", ""));
}

bool Tasks::is_overdue(double heard_at, double usual_seconds) const {
  const bool is_closing = is_stopping_ || seconds_left() < 0;
  return clock_.seconds() - heard_at > (is_closing ? closing_seconds : usual_seconds);
}

void Tasks::look_after_tasks() {
  const bool is_over = seconds_left() < 0 && stats().search_stats.programs > 0;
  for (auto next = running_.begin(); next != running_.end();) {
    const auto& [number, task] = *next++;
    if (is_stopping_ || (is_over && task.is_late)) cancel(number);
    // Until the budget ends, a worker that has stalled is left to the scheduler.
    if (!is_overdue(task.heard_at, INFINITY)) continue;
    const std::string loss =
        "a " + work_.noun + (task.attempts > 0 ? " stopped answering" : " never began");
    const bool is_last_hope = task_ended_at_ < task.heard_at && running_.size() == 1;
    end(number);
    // The end of the budget must not turn a cluster that has failed into a pass.
    if (is_last_hope && !is_stopping_) throw EnvironmentError("no worker answers; " + loss);
    if (!is_stopping_) std::cerr << "hookproof: " << loss << '\n';
  }
}

void Tasks::step(const Supervisor& supervisor) {
  is_stopping_ |= supervisor(stats()) != Order::go_on;
  for (const Stopwatch listened; listened.seconds() < seconds_in_a_step;) {
    if (const auto message = client_.receive()) take_news(json::from_msgpack(*message));
  }
  clock_.tick();
  if (is_idle()) task_heard_at_ = clock_.seconds();
  if (is_overdue(scheduler_heard_at_, scheduler_seconds))
    throw EnvironmentError("the scheduler stopped answering");
  if (is_overdue(worker_seen_at_, scheduler_seconds)) throw EnvironmentError("it has no worker");
  if (clock_.seconds() - task_heard_at_ > task_seconds) throw EnvironmentError("no worker answers");
  look_after_tasks();
  while (!is_stopping_ &&
         running_.size() < std::min(threads_, invocation_.options.jobs.value_or(threads_))) {
    const std::size_t before = submitted_;
    work_.offer(*this);
    if (submitted_ == before) break;
  }
}

void Tasks::run(const Supervisor& supervisor) {
  std::string failure;
  // After a failure the tasks are stopped, and what they still send is collected.
  while (!is_idle() || (!is_stopping_ && (submitted_ == 0 || threads_ == 0))) {
    try {
      step(supervisor);
    } catch (const EnvironmentError& error) {
      if (std::exchange(is_stopping_, true)) break;
      failure = error.what();
    }
  }
  supervisor(stats());
  if (failure.empty()) return;
  throw EnvironmentError("the cluster at " + invocation_.options.scheduler.value_or("") +
                         " failed: " + failure);
}

}  // namespace hookproof
