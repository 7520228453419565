// The child's side of a Worker.
#include <fcntl.h>
#include <unistd.h>

#include <sstream>

#include "model/parse.h"
#include "properties/engine/wire.h"
#include "properties/engine/worker_shared.h"

namespace hookproof {
namespace {

/// How long the parent goes without a say.
constexpr std::chrono::milliseconds stretch_time{100};

}  // namespace

void Worker::serve(int socket) {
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
  if (output_ == Output::hidden) {
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  TwinCache twins;
  while (const auto request = wire::receive(socket)) reply([&] { return answer(*request, twins); });
  _exit(0);
}

Verdict Worker::answer(std::string_view request, TwinCache& twins) {
  const auto mode = static_cast<Mode>(request.front());
  request.remove_prefix(1);
  if (mode == Mode::stretch) {
    std::size_t first = 0;
    std::size_t end = 0;
    std::istringstream(std::string(request)) >> first >> end;
    return serve_stretch(first, end, twins);
  }
  auto* traced = dynamic_cast<Traced*>(&library_);
  if (Marks earlier; mode == Mode::marked) take_code_marks(traced, earlier);
  const Program program = parse(request).program;
  announce(program);
  Marker marker;
  Verdict verdict = hookproof::run(
      program, library_, rules_, shared_->progress,
      {triggers_, mode == Mode::traced, &twins, mode == Mode::marked ? &marker : nullptr});
  verdict.marks = std::move(marker).finish();
  if (mode == Mode::marked) take_code_marks(traced, verdict.marks);
  return verdict;
}

Verdict Worker::serve_stretch(std::size_t first, std::size_t end, TwinCache& twins) {
  const auto deadline = std::chrono::steady_clock::now() + stretch_time;
  Progress& progress = shared_->progress;
  for (std::size_t index = first; index < end && std::chrono::steady_clock::now() < deadline;
       ++index) {
    progress.steps = 0;
    const auto drawn = sequence_(index);
    if (!drawn || !prepared_[static_cast<std::size_t>(drawn->program.family())]) break;
    announce(drawn->program);
    try {
      Verdict verdict =
          hookproof::run(drawn->program, library_, rules_, progress, {triggers_, false, &twins});
      if (verdict.failure && !verdict.known) return verdict;
      progress.steps = 0;
      shared_->passed.coverage.merge(verdict.coverage);
      shared_->passed.count(*drawn, verdict.failure.has_value());
    } catch (const LimitError&) {
      break;
    }
  }
  return {};
}

void Worker::announce(const Program& program) {
  // A line of the other families has no events, and may be a whole run of a network or a compiler.
  constexpr std::array<int, family_names.size()> factors{1, 8, 4, 40};
  const auto visits = program.operations.size() * (program.modules.size() + 5);
  shared_->patience = patience_.count() * factors[static_cast<std::size_t>(program.family())];
  shared_->allowance = static_cast<Duration::rep>(visits / 50);
  ++shared_->programs;
}

}  // namespace hookproof
