#include "properties/engine/worker.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <iostream>

#include "model/format.h"
#include "model/parse.h"
#include "properties/engine/rewrite.h"
#include "properties/engine/rig.h"
#include "properties/engine/wire.h"

namespace hookproof {
namespace {

[[noreturn]] void fail_system(const char* what) {
  throw EnvironmentError(std::string("cannot ") + what + ": " + std::strerror(errno));
}

std::shared_ptr<Progress> share_progress() {
  void* memory =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system("map memory for a worker");
  return {new (memory) Progress, [](Progress* progress) { munmap(progress, sizeof(Progress)); }};
}

/// Zero is this process.
double cpu_seconds_of(pid_t process) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) return 0;
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

/// The verdict for a subject that did not come back from `step`.
Verdict lost_at(const Program& program, const Rules& rules, std::size_t step, const Step& actual) {
  Reference reference(program.modules, rules);
  Verdict verdict;
  Step expected;
  for (std::size_t i = 0; i <= step && program.family() == Family::hooks; ++i) {
    if (i == program.operations.size()) {
      expected = reference.destroy();
      break;
    }
    expected = reference.apply(program.operations[i]);
    verdict.coverage.count(program, reference, program.operations[i], i < step ? expected : actual);
    for (const Doubt& doubt : reference.script().doubts) reference.settle(doubt, true);
  }
  verdict.failure = {step, {Law::safe, Symptom::abnormal_end}, expected, actual};
  return verdict;
}

}  // namespace

Worker::Worker(Library& library, std::string device, Duration patience)
    : library_(library),
      rules_(rules_of(library, device)),
      device_(std::move(device)),
      patience_(patience),
      progress_(share_progress()) {
  spawn();
  cpu_offset_ -= cpu_seconds_of(0);
}

Worker::~Worker() {
  if (child_ > 0) reap();
}

void Worker::prepare(Family family) {
  const auto index = static_cast<std::size_t>(family);
  if (family == Family::hooks || prepared_[index]) return;
  const double before = cpu_seconds_of(0);
  dynamic_cast<Rigs&>(library_).prepare(family);
  cpu_offset_ -= cpu_seconds_of(0) - before;
  prepared_.set(index);
  if (child_ > 0) reap();
}

void Worker::spawn() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_system("open a socket for a worker");
  }
  std::cout.flush();
  std::fflush(nullptr);
  child_ = library_.fork();
  if (child_ == 0) {
    close(ends[0]);
    serve(ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
  if (child_ < 0) {
    close(socket_);
    fail_system("start a worker");
  }
  used_ = false;
  const auto ready = wire::receive(socket_);
  cpu_offset_ -= cpu_seconds_of(child_);
  if (!ready) throw EnvironmentError("the subject " + reap() + " while starting");
  try {
    wire::decode(*ready);
  } catch (...) {
    reap();
    throw;
  }
}

void Worker::serve(int socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::signal(SIGINT, SIG_IGN);        // The engine decides when a run ends.
  dup2(STDERR_FILENO, STDOUT_FILENO);  // What a library prints is no part of the report.

  const auto reply = [&](auto work) {
    try {
      wire::send(socket, wire::encode(work()));
    } catch (...) {
      wire::send(socket, wire::encode_current_exception());
    }
  };
  reply([&] {
    library_.start(device_);
    return Verdict{};
  });
  TwinCache twins;
  while (const auto text = wire::receive(socket)) {
    reply([&] {
      const Program program = parse(std::string_view(*text).substr(1)).program;
      return hookproof::run(program, library_, rules_, *progress_,
                            {triggers_, text->front() == '1', &twins});
    });
  }
  _exit(0);
}

Verdict Worker::run_fresh(const Program& program) {
  if (child_ > 0 && used_) reap();
  return run(program);
}

Verdict Worker::run_traced(const Program& program) {
  Verdict verdict = run(program, patience_, true);
  if (!verdict.failure || !verdict.trace.empty()) return verdict;
  // The trace was lost with the process.
  const std::size_t step = verdict.failure->step;
  verdict.trace =
      run(without_operations(program, step, program.operations.size()), patience_, true).trace;
  verdict.trace.resize(step);
  verdict.trace.push_back(verdict.failure->actual);
  return verdict;
}

void Worker::watch_for(std::vector<Trigger> triggers) {
  if (triggers.empty() && triggers_.empty()) return;
  triggers_ = std::move(triggers);
  if (child_ > 0) reap();
}

Verdict Worker::run(const Program& program, Duration patience, bool trace) {
  prepare(program.family());
  if (child_ < 0) spawn();
  const bool was_used = std::exchange(used_, true);
  progress_->steps = 0;
  const bool hung =
      wire::send(socket_, (trace ? "1" : "0") + format(program)) && !await_reply(program, patience);
  if (!hung) {
    if (const auto reply = wire::receive(socket_)) return wire::decode(*reply);
  }
  const std::string ending = reap();
  const Step actual{{}, hung ? Outcome::hung : Outcome::crashed, hung ? "hung" : ending};
  const std::size_t steps = progress_->steps;
  if (steps > 0) {
    Verdict verdict = lost_at(program, rules_, steps - 1, actual);
    if (progress_->known > 0) verdict.known = progress_->known - 1;
    return verdict;
  }
  // No operation had begun, so the damage was done by an earlier program or by the machine.
  if (was_used) return run(program, patience, trace);
  throw EnvironmentError("the subject " + actual.message + " while building its modules");
}

bool Worker::await_reply(const Program& program, Duration patience) const {
  // Silence is counted in slices, so that suspending the whole run does not look like a hang. It
  // adds up over the program, or many very slow operations could stall a search without limit.
  constexpr Duration slice{20};
  const auto visits = program.operations.size() * (program.modules.size() + 5);
  // A line of the other families has no events, and may be a whole run of a network or a compiler.
  constexpr std::array<int, family_names.size()> factors{1, 8, 4, 40};
  const auto allowed = patience * factors[static_cast<std::size_t>(program.family())] +
                       std::chrono::microseconds(20) * visits;
  Duration building{};
  Duration running{};
  std::size_t pulse = progress_->pulse;
  while (running < allowed && building < 20 * patience_) {
    pollfd reply{socket_, POLLIN, 0};
    if (poll(&reply, 1, slice.count()) > 0) return true;
    const std::size_t before = std::exchange(pulse, progress_->pulse);
    if (pulse == before) (progress_->steps == 0 ? building : running) += slice;
  }
  return false;
}

std::string Worker::reap() {
  kill(child_, SIGKILL);
  close(socket_);
  int status = 0;
  rusage usage{};
  while (wait4(child_, &status, 0, &usage) < 0 && errno == EINTR) {
  }
  child_ = -1;
  for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
    cpu_offset_ += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  }
  if (WIFSIGNALED(status)) return std::string("crashed (") + strsignal(WTERMSIG(status)) + ")";
  return "exited with status " + std::to_string(WEXITSTATUS(status));
}

double Worker::cpu_seconds() const {
  return cpu_offset_ + cpu_seconds_of(0) + (child_ > 0 ? cpu_seconds_of(child_) : 0);
}

}  // namespace hookproof
