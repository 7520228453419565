// The child's side of a Worker.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "model/parse.h"
#include "properties/engine/printable.h"
#include "properties/engine/wire.h"
#include "properties/engine/worker_shared.h"

namespace hookproof {
namespace {

/// How long the parent goes without a say.
constexpr std::chrono::milliseconds stretch_time{100};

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
    if (getpid() != own) _exit(0);  // A fork of the subject's has run on into the harness.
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
  TwinCache twins;
  while (const auto request = wire::receive(socket)) reply([&] { return answer(*request, twins); });
  kill(0, SIGKILL);  // The parent has gone, and its signal may not come in time.
  _exit(0);
}

Verdict Worker::answer(std::string_view message, TwinCache& twins) {
  Request request;
  std::memcpy(&request, message.data(), sizeof request);
  if (request.is_stretch) return serve_stretch(request.first, request.end, twins);
  const Manner& manner = request.manner;
  const Program program = parse(message.substr(sizeof request)).program;
  for (const Program& earlier : program.earlier) {
    shared_->in_earlier = true;
    run_here(earlier, {.twins = &twins});
  }
  shared_->progress.steps = 0;
  shared_->in_earlier = false;
  if (manner.collected || !program.earlier.empty()) library_.collect();

  auto* traced = dynamic_cast<Traced*>(&library_);
  if (Marks earlier; manner.marked) take_code_marks(traced, earlier);
  Marker marker;
  RunOptions options{triggers_, manner.traced, &twins, manner.marked ? &marker : nullptr};
  if (manner.plain) options.triggers = {};
  Verdict verdict = run_here(program, options);
  verdict.marks = std::move(marker).finish();
  if (manner.marked) take_code_marks(traced, verdict.marks);
  return verdict;
}

Verdict Worker::serve_stretch(std::size_t first, std::size_t end, TwinCache& twins) {
  const auto deadline = std::chrono::steady_clock::now() + stretch_time;
  for (std::size_t index = first; index < end && std::chrono::steady_clock::now() < deadline;
       ++index) {
    const auto drawn = sequence_(index);
    if (!drawn || !prepared_[static_cast<std::size_t>(drawn->program.family())]) break;
    try {
      Verdict verdict = run_here(drawn->program, {triggers_, false, &twins});
      if (verdict.failure && !verdict.known) return verdict;
      shared_->progress.steps = 0;
      shared_->passed.coverage.merge(verdict.coverage);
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
    // Modules that cannot be built in a new process are the adapter's mistake, and no finding.
    if (shared_->progress.steps > 0 || shared_->finished == 0 ||
        dynamic_cast<const LimitError*>(&error)) {
      throw;
    }
    verdict.failure = failure_before_start({{}, Outcome::threw, printable(error.what())});
  }
  ++shared_->finished;
  return verdict;
}

}  // namespace hookproof
