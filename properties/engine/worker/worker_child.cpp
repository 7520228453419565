// The child's side of a Worker.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/worker/wire.h"
#include "properties/engine/worker/worker.h"

namespace hookproof {
namespace {

/// During a batch, the child reports back to the parent at least this often.
constexpr double batch_seconds = 0.1;

}  // namespace

void Worker::serve(int socket) {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // What a library prints is no part of the report.

  const auto reply = [&, own = getpid()](auto work) {
    std::string message;
    try {
      message = wire::encode(work());
    } catch (...) {
      message = wire::encode_current_exception();
    }
    if (getpid() != own) _exit(0);  // The subject forked, and its child has returned here.
    wire::send(socket, message);
  };
  reply([&] {
    library_.start(device_);
    return Verdict{};
  });
  if (output_ == Output::hidden) {
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  TwinCache twins(rules_);
  while (const auto request = wire::receive(socket)) reply([&] { return answer(*request, twins); });
  kill(0, SIGKILL);  // The parent has gone, and its signal may not come in time.
  _exit(0);
}

Verdict Worker::answer(std::string_view message, TwinCache& twins) {
  Request request;
  std::memcpy(&request, message.data(), sizeof request);
  if (request.is_batch) return serve_batch(request.first, request.end, twins);
  const Options& options = request.options;
  const Program program = parse(message.substr(sizeof request)).program;
  for (const Program& earlier : program.earlier) {
    shared_->in_earlier = true;
    run_here(earlier, {.twins = &twins});
  }
  shared_->progress.steps = 0;
  shared_->in_earlier = false;
  if (options.collected || !program.earlier.empty()) library_.collect();

  auto* traced = dynamic_cast<Traced*>(&library_);
  if (Signals earlier; options.with_signals) take_code_signals(traced, earlier);
  SignalCollector collector;
  RunOptions chosen{triggers_, options.traced, &twins, options.with_signals ? &collector : nullptr};
  if (options.plain) chosen.triggers = {};
  if (options.records == Recording::modules) chosen.twins = nullptr;
  auto* recorder =
      options.records == Recording::nothing ? nullptr : dynamic_cast<Locatable*>(&library_);
  if (recorder) recorder->start_recording(options.records);
  Verdict verdict;
  try {
    verdict = run_here(program, chosen);
  } catch (...) {
    if (recorder) recorder->stop_recording();
    throw;
  }
  if (recorder) verdict.executed_lines = recorder->stop_recording();
  verdict.signals = std::move(collector).finish();
  if (options.with_signals) take_code_signals(traced, verdict.signals);
  return verdict;
}

Verdict Worker::serve_batch(std::size_t first, std::size_t end, TwinCache& twins) {
  const Stopwatch watch;
  for (std::size_t index = first; index < end && watch.seconds() < batch_seconds; ++index) {
    const auto drawn = sequence_(index);
    if (!drawn || !prepared_[static_cast<std::size_t>(drawn->program.family())]) break;
    try {
      Verdict verdict = run_here(drawn->program, {triggers_, false, &twins});
      if (verdict.failure && !verdict.known) return verdict;
      shared_->progress.steps = 0;
      shared_->passed.run_stats.merge(verdict.run_stats);
      shared_->passed.count(*drawn, verdict.known.has_value());
    } catch (const LimitError&) {
      break;
    }
  }
  return {};
}

Verdict Worker::run_here(const Program& program, const RunOptions& options) {
  shared_->family = program.family();
  shared_->size = program.operations.size() * (program.modules.size() + 5);
  ++shared_->begun;
  Verdict verdict;
  try {
    verdict = hookproof::run(program, library_, rules_, shared_->progress, options);
  } catch (const std::exception& error) {
    if (dynamic_cast<const LimitError*>(&error)) throw;
    if (shared_->progress.steps > 0) {
      if (dynamic_cast<const EnvironmentError*>(&error)) throw;
      // The subject's exceptions never come this far. With no finding, no file has the program.
      throw EnvironmentError(std::string("internal error: ") + error.what() +
                             "\nThis program was running:\n" + format(program));
    }
    // Modules that cannot be built in a new process are the adapter's mistake, and no finding.
    if (shared_->finished == 0) throw;
    verdict.failure = failure_before_start({{}, Outcome::threw, printable(error.what())});
  }
  ++shared_->finished;
  return verdict;
}

}  // namespace hookproof
