#include "properties/engine/worker/worker.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "model/text/format.h"
#include "properties/engine/subject/statement_subject.h"
#include "properties/engine/worker/wire.h"

namespace hookproof {
namespace {

/// How long to wait for a child that stops in the middle of a message.
constexpr timeval message_timeout{.tv_sec = 30, .tv_usec = 0};
/// If children are killed between programs more often than this, the subject is doing the killing.
constexpr std::size_t max_kills = 3;
constexpr std::size_t max_passes_remembered = 20'000;
constexpr std::size_t requests_between_looks_at_memory = 256;

/// Whether a network's toggle that acts on the whole process may still be on.
bool may_have_changed_the_process(const Program& program, const Verdict& verdict,
                                  const Rules& rules) {
  const NetworkInfo* network = rules.network_of(program);
  return network && std::ranges::any_of(program.operations, [&](const Operation& line) {
           const ToggleInfo* toggle = network->toggle((*line.as<Statement>())["toggle"]);
           return toggle && toggle->is_process_wide &&
                  (!toggle->can_disable || verdict.failure ||
                   verdict.run_stats.refused_statements > 0);
         });
}

/// Says which rank the others were waiting for, or which one crashed. Only rank 0 can take the
/// worker with it, since it reports any other rank's end itself.
std::string rank_at_fault(RankProgress& progress, bool has_crashed) {
  std::vector<std::pair<std::uint64_t, std::size_t>> busy;
  for (std::size_t rank = 0; rank < max_ranks; ++rank) {
    if (const std::uint64_t count = progress[rank].exchange(0)) busy.emplace_back(count, rank);
  }
  if (busy.empty()) return "";
  if (has_crashed) return " on rank 0";
  std::ranges::sort(busy);
  const bool is_shared = busy.size() > 1 && busy.front().first == busy.back().first;
  return is_shared ? " on several ranks" : " on rank " + std::to_string(busy.front().second);
}

}  // namespace

Failure Worker::failure_before_start(const Step& ending) {
  const std::string how = (ending.outcome == Outcome::threw ? "threw " : "") + ending.message;
  return {.symptom = Symptom::worded,
          .phrase = "between two programs, the subject " + how.substr(0, how.find('\n')),
          .actual = ending};
}

Worker::Worker(Library& library, std::string device, Duration timeout,
               std::shared_ptr<CpuClock> clock)
    : library_(library),
      rules_(rules_of(library, device)),
      device_(std::move(device)),
      timeout_(timeout),
      shared_(share<Shared>()),
      clock_(std::move(clock)) {
  prepared_.set(static_cast<std::size_t>(Family::hooks));
}

Worker::~Worker() { reap(); }

void Worker::start() {
  if (child_ > 0) return;
  const double before = cpu_seconds_of(0);
  spawn();
  // Only the first fork counts as start-up. Later ones are a cost of the search.
  if (!std::exchange(has_started_, true)) clock_->offset_seconds -= cpu_seconds_of(0) - before;
}

void Worker::prepare(Family family) {
  const auto index = static_cast<std::size_t>(family);
  if (prepared_[index]) return;
  const double before = cpu_seconds_of(0);
  dynamic_cast<StatementLibrary&>(library_).prepare(family);
  clock_->offset_seconds -= cpu_seconds_of(0) - before;
  prepared_.set(index);
  reap();
}

pid_t Worker::fork_job() {
  std::fflush(nullptr);
  const double seconds = cpu_seconds();
  const pid_t job = library_.fork();
  if (job != 0) return job;
  if (std::exchange(child_, -1) > 0) close(socket_);
  shared_ = share<Shared>();
  requests_ = 0;
  has_started_ = false;
  clock_->workers.clear();
  clock_->offset_seconds = seconds - cpu_seconds_of(0);
  return 0;
}

void Worker::spawn() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_system("open a socket for a worker");
  }
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(ends[0], SOL_SOCKET, option, &message_timeout, sizeof message_timeout);
  }
  shared_->begun = shared_->finished = 0;
  shared_->in_earlier = false;
  std::ranges::fill(shared_->progress.ranks, 0);
  requests_ = 0;
  history_ = ProgramLog(unasked_);
  flush_output();
  const pid_t parent = getpid();
  child_ = library_.fork();
  if (child_ == 0) {
    become_child_of(parent);
    lead_process_group();
    close(ends[0]);
    serve(ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
  if (child_ < 0) {
    close(socket_);
    fail_system("start a worker");
  }
  setpgid(child_, child_);  // The child may hang before it does that itself.
  clock_->workers.insert(child_);
  const auto stuck = await_start();
  const auto ready = stuck ? std::nullopt : wire::receive_if_there(socket_);
  clock_->offset_seconds -= cpu_seconds_of(child_);
  megabytes_at_start_ = megabytes();
  if (!ready) throw EnvironmentError("the subject " + stuck.value_or(reap()) + " while starting");
  try {
    wire::decode(*ready);
  } catch (...) {
    reap();
    throw;
  }
}

void Worker::watch_for(std::vector<Trigger> triggers) {
  if (triggers.empty() && triggers_.empty()) return;
  triggers_ = std::move(triggers);
  passed_.clear();
  reap();
}

void Worker::set_output(Output output) {
  if ((output == Output::hidden) != (output_ == Output::hidden)) reap();
  output_ = output;
}

void Worker::feed(Sequence sequence) {
  unasked_ = std::make_shared<const Sequence>(sequence);
  sequence_ = std::move(sequence);
  reap();
  start();
}

Verdict Worker::run(const Program& program, Options options) {
  for (const Program& earlier : program.earlier) prepare(earlier.family());
  prepare(program.family());
  if ((options.fresh || !program.earlier.empty()) && requests_ > 0) reap();
  if (requests_ % requests_between_looks_at_memory == 0) limit_growth();
  start();
  const std::string text = format(program);
  history_.add(text);
  auto reply = ask({options}, text);
  if (!program.earlier.empty()) reap();  // They are known to leave something behind.
  if (auto* verdict = std::get_if<Verdict>(&reply)) {
    // A failure may have ended the other ranks, and a process that uses CUDA cannot fork new ones.
    const bool lacks_ranks = device_ == "cuda" && verdict->failure && rules_.ranks_of(program) > 1;
    if (lacks_ranks || may_have_changed_the_process(program, *verdict, rules_)) reap();
    note_passes(program, *verdict);
    return std::move(*verdict);
  }
  auto lost = lost_in(program, std::get<Step>(reply));
  if (!lost) return run(program, options);
  if (!options.traced || !lost->failure) return std::move(*lost);
  // The trace was lost with the process, so run the steps before the fatal one again.
  const std::size_t step = lost->failure->step;
  if (step > 0) {
    Program before = program;
    before.operations.erase(before.operations.begin() + static_cast<std::ptrdiff_t>(step),
                            before.operations.end());
    lost->trace = run(before, options).trace;
  }
  lost->trace.resize(step);
  lost->trace.push_back(std::get<Step>(reply));
  return std::move(*lost);
}

void Worker::note_passes(Program program, const Verdict& verdict) {
  if (program.family() != Family::network || !program.earlier.empty()) return;
  if (passed_.size() > max_passes_remembered) passed_.clear();
  auto& lines = program.operations;
  while (verdict.failure && lines.size() > verdict.failure->step) lines.pop_back();
  for (; !lines.empty(); lines.pop_back())
    passed_.insert(std::hash<std::string>()(format(program)));
}

bool Worker::has_passed(const Program& program) const {
  return !passed_.empty() && passed_.contains(std::hash<std::string>()(format(program)));
}

Worker::Batch Worker::run_batch(std::size_t first, std::size_t end, Wait wait) {
  shared_->passed = {};
  std::variant<Verdict, Step> reply;
  try {
    limit_growth();
    start();
    reply = ask({{.wait = wait}, true, first, end}, "");
  } catch (const Stopped&) {
    return {shared_->passed, std::nullopt, true};
  }
  Batch batch{shared_->passed, std::nullopt};
  const std::size_t next = first + batch.passed.programs;
  if (auto* verdict = std::get_if<Verdict>(&reply)) {
    if (verdict->failure) batch.verdict = std::move(*verdict);
  } else if (const auto drawn = sequence_(next)) {
    batch.verdict = lost_in(drawn->program, std::get<Step>(reply));
  }
  for (std::size_t index = first; index < next; ++index) history_.add(index);
  if (batch.verdict) history_.add(next);
  return batch;
}

void Worker::limit_growth() {
  // What a library keeps over many programs is no one program's fault.
  if (requests_ > 0 && megabytes() > megabytes_at_start_ + max_megabytes_) reap();
}

std::variant<Verdict, Step> Worker::ask(const Request& request, std::string_view program_text) {
  ++requests_;
  shared_->progress.steps = 0;
  std::string message(reinterpret_cast<const char*>(&request), sizeof request);
  const bool sent = wire::send(socket_, message.append(program_text));
  const auto hang_or_oom = sent ? await_reply(request.options.wait) : std::nullopt;
  if (!hang_or_oom) {
    if (const auto reply = wire::receive_if_there(socket_)) return wire::decode(*reply);
  }
  const std::string ending = reap();
  // The signal that stops the command may have reached its child too.
  if (urgency() == Urgency::now && ending == describe_ending(SIGTERM)) throw Stopped();
  if (output_ == Output::until_lost) output_ = Output::hidden;
  const std::string rank = rank_at_fault(shared_->progress.ranks, !hang_or_oom);
  return Step{{},
              hang_or_oom ? Outcome::hang_or_oom : Outcome::crashed,
              hang_or_oom.value_or(ending) + rank};
}

std::optional<Verdict> Worker::lost_in(const Program& program, const Step& ending) {
  const Progress& progress = shared_->progress;
  const bool is_first_step = progress.steps == 1 && !shared_->in_earlier;
  if (is_first_step && !program.operations.empty() &&
      program.operations.front().keyword() == "configure") {
    Verdict refused;
    refused.refusals = {{0, "the plain model " + ending.message}};
    return refused;
  }
  if (progress.steps > 0 && !shared_->in_earlier) {
    Verdict verdict = verdict_on_loss(program, rules_, progress.steps - 1, ending);
    if (progress.known > 0) {
      verdict.known = progress.known - 1;
      verdict.run_stats = {.lost = program.operations.size()};
    }
    return verdict;
  }
  // Only the machine or its user sends SIGKILL to a process that is between two programs.
  const bool is_killed = ending.message == describe_ending(SIGKILL) && program.earlier.empty();
  if (is_killed && (shared_->finished > 0 || shared_->begun == 0) && ++kills_ < max_kills) {
    return std::nullopt;
  }
  if (shared_->finished == 0 && !shared_->in_earlier) {
    throw EnvironmentError("the subject " + ending.message + " while building its modules");
  }
  Verdict verdict;
  verdict.failure = failure_before_start(ending);
  return verdict;
}

std::string Worker::reap() {
  if (child_ < 0) return "";
  const int status = end_process_group(child_, clock_->offset_seconds);
  clock_->workers.erase(std::exchange(child_, -1));
  close(socket_);
  return describe_ending(status);
}

std::size_t Worker::megabytes() const { return child_ > 0 ? resident_megabytes(child_) : 0; }

}  // namespace hookproof
