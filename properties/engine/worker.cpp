#include "properties/engine/worker.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "model/format.h"
#include "properties/engine/process.h"
#include "properties/engine/rewrite.h"
#include "properties/engine/rig.h"
#include "properties/engine/wire.h"
#include "properties/engine/worker_shared.h"

namespace hookproof {
namespace {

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
      shared_(share<Shared>()) {
  prepared_.set(static_cast<std::size_t>(Family::hooks));
  cpu_offset_ -= cpu_seconds_of(0);
}

Worker::~Worker() { reap(); }

void Worker::start() {
  if (child_ > 0) return;
  const double before = cpu_seconds_of(0);
  spawn();
  // A later fork is the price of a crash or of a fresh process, and no start-up.
  if (!std::exchange(has_started_, true)) cpu_offset_ -= cpu_seconds_of(0) - before;
}

void Worker::prepare(Family family) {
  const auto index = static_cast<std::size_t>(family);
  if (prepared_[index]) return;
  const double before = cpu_seconds_of(0);
  dynamic_cast<Rigs&>(library_).prepare(family);
  cpu_offset_ -= cpu_seconds_of(0) - before;
  prepared_.set(index);
  reap();
}

void Worker::spawn() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_system("open a socket for a worker");
  }
  std::cout.flush();
  std::fflush(nullptr);
  const pid_t parent = getpid();
  child_ = library_.fork();
  if (child_ == 0) {
    become_child_of(parent);
    close(ends[0]);
    serve(ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
  if (child_ < 0) {
    close(socket_);
    fail_system("start a worker");
  }
  requests_ = 0;
  const auto ready = wire::receive(socket_);
  cpu_offset_ -= cpu_seconds_of(child_);
  megabytes_at_start_ = megabytes();
  if (!ready) throw EnvironmentError("the subject " + reap() + " while starting");
  try {
    wire::decode(*ready);
  } catch (...) {
    reap();
    throw;
  }
}

Verdict Worker::run_fresh(const Program& program) {
  if (requests_ > 0) reap();
  return run(program);
}

Verdict Worker::run_traced(const Program& program) {
  Verdict verdict = run(program, Mode::traced, 1);
  if (!verdict.failure || !verdict.trace.empty()) return verdict;
  // The trace was lost with the process.
  const std::size_t step = verdict.failure->step;
  verdict.trace =
      run(without_operations(program, step, program.operations.size()), Mode::traced, 1).trace;
  verdict.trace.resize(step);
  verdict.trace.push_back(verdict.failure->actual);
  return verdict;
}

void Worker::watch_for(std::vector<Trigger> triggers) {
  if (triggers.empty() && triggers_.empty()) return;
  triggers_ = std::move(triggers);
  reap();
}

Worker::Output Worker::set_output(Output output) {
  if ((output == Output::hidden) != (output_ == Output::hidden)) reap();
  return std::exchange(output_, output);
}

void Worker::feed(Sequence sequence) {
  sequence_ = std::move(sequence);
  reap();
  start();
}

Verdict Worker::run(const Program& program, Mode mode, int hurry) {
  prepare(program.family());
  const std::string request = static_cast<char>(mode) + format(program);
  auto reply = ask(request, hurry);
  if (auto* verdict = std::get_if<Verdict>(&reply)) return std::move(*verdict);
  const Step& ending = std::get<Step>(reply);
  if (shared_->progress.steps > 0) return lost_in(program, ending);
  // No operation had begun, so the damage was done by an earlier program or by the machine.
  if (requests_ > 1) return run(program, mode, hurry);
  throw EnvironmentError("the subject " + ending.message + " while building its modules");
}

Worker::Stretch Worker::run_stretch(std::size_t first, std::size_t end, bool hastily) {
  shared_->passed = {};
  auto reply =
      ask(static_cast<char>(Mode::stretch) + std::to_string(first) + " " + std::to_string(end),
          hastily ? haste : 1);
  Stretch stretch{shared_->passed, std::nullopt};
  if (auto* verdict = std::get_if<Verdict>(&reply)) {
    if (verdict->failure) stretch.verdict = std::move(*verdict);
  } else if (const auto drawn = sequence_(first + stretch.passed.programs);
             drawn && shared_->progress.steps > 0) {
    stretch.verdict = lost_in(drawn->program, std::get<Step>(reply));
  }
  return stretch;
}

std::variant<Verdict, Step> Worker::ask(const std::string& request, int hurry) {
  // What a library keeps over many programs is no one program's fault.
  const bool looks = requests_ % 256 == 255 || static_cast<Mode>(request.front()) == Mode::stretch;
  if (looks && megabytes() > megabytes_at_start_ + most_megabytes) reap();
  start();
  ++requests_;
  shared_->progress.steps = 0;
  const auto runaway = wire::send(socket_, request) ? await_reply(hurry) : std::nullopt;
  if (!runaway) {
    if (const auto reply = wire::receive(socket_)) return wire::decode(*reply);
  }
  const std::string ending = reap();
  if (output_ == Output::until_lost) output_ = Output::hidden;
  return Step{{}, runaway ? Outcome::runaway : Outcome::crashed, runaway.value_or(ending)};
}

Verdict Worker::lost_in(const Program& program, const Step& ending) const {
  const Progress& progress = shared_->progress;
  Verdict verdict = lost_at(program, rules_, progress.steps - 1, ending);
  if (progress.known > 0) verdict.known = progress.known - 1;
  return verdict;
}

std::optional<std::string> Worker::await_reply(int hurry) const {
  // Silence is counted in slices, so that suspending the whole run does not look like a hang. Long
  // silences add up over the program, or many very slow operations could stall a search without
  // limit. Short ones do not, since a sanitizer on a busy machine makes them of sound operations.
  constexpr Duration slice{20};
  const Progress& progress = shared_->progress;
  Duration building{};
  Duration running{};
  Duration silent{};
  std::size_t pulse = progress.pulse;
  std::optional<std::size_t> program;
  std::size_t megabytes_before = 0;
  std::size_t megabytes_at_most = 0;
  for (;;) {
    pollfd reply{socket_, POLLIN, 0};
    if (poll(&reply, 1, slice.count()) > 0) return std::nullopt;
    const std::size_t resident = megabytes();
    if (const std::size_t now = shared_->programs; std::exchange(program, now) != now) {
      building = running = silent = {};
      megabytes_before = megabytes_at_most = resident;
    }
    // While its memory grows it is not silent, or a slow machine would take that for a hang.
    const bool grows = resident > megabytes_at_most;
    if (grows) megabytes_at_most = resident;
    if (megabytes_at_most > megabytes_before + most_megabytes / static_cast<std::size_t>(hurry)) {
      return "took more than " + std::to_string(most_megabytes) + " MB of memory";
    }
    const std::size_t before = std::exchange(pulse, progress.pulse);
    const Duration allowed(shared_->patience / hurry + shared_->allowance);
    if (pulse == before && !grows) {
      (progress.steps == 0 ? building : silent) += slice;
    } else if (const Duration ended = std::exchange(silent, {}); ended > allowed / 3) {
      running += ended;
    }
    if (running + silent > allowed || building > 20 * patience_) return "hung";
  }
}

std::string Worker::reap() {
  if (child_ < 0) return "";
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
  return describe_ending(status);
}

double Worker::cpu_seconds() const {
  return cpu_offset_ + cpu_seconds_of(0) + (child_ > 0 ? cpu_seconds_of(child_) : 0);
}

std::size_t Worker::megabytes() const { return child_ > 0 ? resident_megabytes(child_) : 0; }

}  // namespace hookproof
