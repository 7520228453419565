#include "properties/engine/worker/process.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace hookproof {
namespace {

struct Status {
  pid_t id = 0;
  /// As ps shows it. Zero for a process that has gone.
  char state = 0;
  pid_t parent = 0;
  pid_t group = 0;

  [[nodiscard]] bool is_awake() const { return state != 0 && state != 'S' && state != 'Z'; }
};

Status status_of(pid_t process) {
  std::ifstream file("/proc/" + std::to_string(process) + "/stat");
  std::string line;
  std::getline(file, line, '\0');
  Status status{process};
  // The command's name comes before, and may hold anything.
  std::istringstream(line.substr(line.rfind(')') + 1)) >> status.state >> status.parent >>
      status.group;
  return status;
}

std::vector<Status> all_processes() {
  std::vector<Status> all;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto id = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (id > 0) all.push_back(status_of(id));
  }
  return all;
}

std::set<pid_t> own_children() {
  std::set<pid_t> children;
  // Usually there is none, which spares reading every process.
  if (siginfo_t info{}; waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return children;
  for (const Status& status : all_processes()) {
    if (status.parent == getpid()) children.insert(status.id);
  }
  return children;
}

/// The children that were there before the ChildReaper, such as a shell's pipes.
std::set<pid_t>& spared_children() {
  static std::set<pid_t> spared;
  return spared;
}

/// Waits for a process that has been killed. One that is stuck in a driver may never end.
bool wait_for_killed(pid_t process, int* status, rusage* usage) {
  constexpr double max_seconds = 10;
  const Stopwatch watch;
  pid_t ended = 0;
  while ((ended = wait4(process, status, WNOHANG, usage)) == 0 && watch.seconds() < max_seconds) {
    usleep(200);
  }
  return ended > 0;
}

}  // namespace

std::shared_ptr<void> map_shared(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system("map memory for a worker");
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

std::size_t cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? static_cast<std::size_t>(CPU_COUNT(&allowed))
             : 1;
}

std::size_t physical_megabytes() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * getpagesize()) >> 20U;
}

void become_child_of(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);  // It went before the line above.
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::signal(SIGINT, SIG_IGN);
}

void lead_process_group() {
  setpgid(0, 0);
  std::signal(SIGRTMAX, [](int) { kill(0, SIGKILL); });
  prctl(PR_SET_PDEATHSIG, SIGRTMAX);
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGTTOU, SIG_IGN);  // It is no longer in the terminal's foreground, and may print.
}

int end_process_group(pid_t leader, double& cpu_seconds) {
  kill(leader, SIGKILL);
  kill(-leader, SIGKILL);
  int status = SIGKILL;
  rusage usage{};
  wait_for_killed(leader, &status, &usage);
  for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
    cpu_seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  }
  while (wait_for_killed(-leader, nullptr, nullptr)) {
  }
  return status;
}

bool has_ended(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

ChildReaper::ChildReaper() {
  spared_children() = own_children();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

ChildReaper::~ChildReaper() {
  end_children();
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

void ChildReaper::end_children() {
  // Each child that ends hands its own children to this process.
  for (bool any = true; std::exchange(any, false);) {
    for (const pid_t child : own_children()) {
      if (spared_children().contains(child) || kill(child, SIGKILL) != 0) continue;
      any |= wait_for_killed(child, nullptr, nullptr);
    }
  }
}

double CpuClock::seconds() const {
  double total = offset_seconds + cpu_seconds_of(0);
  for (const pid_t worker : workers) total += cpu_seconds_of(worker);
  return total;
}

IdleTimer::Duration IdleTimer::tick() {
  constexpr std::size_t ticks_between_scans = 25;
  // It may be waiting for a process of its own, such as a compiler.
  if (++ticks_ % ticks_between_scans == 0) {
    group_is_awake_ = std::ranges::any_of(all_processes(), [&](const Status& other) {
      return other.id != process_ && (other.group == process_ || other.parent == process_) &&
             other.is_awake();
    });
  }
  const double before = std::exchange(cpu_seconds_, cpu_seconds_of(process_));
  if (!group_is_awake_ && !status_of(process_).is_awake()) return total_ += slice;
  const bool counts = counts_computing_ && ticks_ > 1;
  const Duration computed(counts ? static_cast<Duration::rep>(1000 * (cpu_seconds_ - before)) : 0);
  return total_ += std::clamp(computed, slice / 10, slice);
}

void execute(std::vector<std::string> command) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  fail_system(("run " + command[0]).c_str());
}

double cpu_seconds_of(pid_t process) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) return 0;
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

std::size_t resident_megabytes(pid_t process) {
  std::ifstream file("/proc/" + (process == 0 ? "self" : std::to_string(process)) + "/statm");
  std::size_t mapped = 0;
  std::size_t resident = 0;
  file >> mapped >> resident;
  return resident * static_cast<std::size_t>(getpagesize()) >> 20U;
}

std::string describe_ending(int status) {
  if (WIFSIGNALED(status)) return std::string("crashed (") + strsignal(WTERMSIG(status)) + ")";
  return "exited with status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace hookproof
