#include "fuzz/guide/libfuzzer.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "fuzz/mutate/mutate.h"
#include "model/text/format.h"
#include "properties/engine/worker/process.h"
#include "properties/engine/worker/wire.h"

#if HOOKPROOF_HAS_LIBFUZZER
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*test)(const std::uint8_t*, std::size_t));
#endif

namespace hookproof {
namespace {

using Bytes = std::span<const std::uint8_t>;

constexpr std::size_t max_input_bytes = 1U << 16U;

/// libFuzzer clears these before each input, and reads them afterwards.
[[gnu::used,
  gnu::section("__libfuzzer_extra_counters")]] std::array<std::uint8_t, 1U << 16U> extra_counters;

/// A message to libFuzzer's process. With no text, it asks for a mutant or reports on one.
struct Message {
  std::string text;
  LibFuzzer::Counters counters;
};

void send(int socket, const Message& message) {
  wire::Writer writer;
  writer.sequence(message.text);
  writer.sequence(message.counters);
  wire::send(socket, writer.bytes);
}

/// What runs in libFuzzer's process. libFuzzer calls next_input() and test() in turns.
struct Driver {
  const Rules& rules;
  const LibFuzzer::Donor& donor;
  int socket;
  /// The message that the present input came from. libFuzzer's own first inputs have none.
  std::optional<Message> request{};

  [[nodiscard]] Message receive() const {
    const auto bytes = wire::receive(socket);
    if (!bytes) _exit(0);
    wire::Reader reader(*bytes);
    Message message;
    reader.sequence(message.text);
    reader.sequence(message.counters);
    return message;
  }

  std::size_t next_input(Bytes base, Bytes other, std::span<std::uint8_t> room, unsigned seed) {
    const std::string& offered = request.emplace(receive()).text;
    if (!offered.empty()) return write_input(parse(offered).program, room);
    const auto parent = read_input(base, rules);
    if (!parent) return write_input(donor(seed), room);
    const auto second = read_input(other, rules);
    const Program lines = second ? second->program : donor(seed);
    const Program& program = parent->program;
    return write_input(
        mutate(program, lines.network == program.network ? lines : program, rules, seed), room);
  }

  void test(Bytes input) {
    extra_counters[0] = 1;  // libFuzzer gives up if its first input covers nothing.
    auto message = std::exchange(request, std::nullopt);
    if (!message) return;
    if (message->text.empty()) {
      wire::send(socket, {reinterpret_cast<const char*>(input.data()), input.size()});
      message = receive();
    }
    for (const std::uint32_t counter : message->counters)
      extra_counters[(counter + 1) % extra_counters.size()] = 1;
  }
};

Driver* driver = nullptr;

[[noreturn]] void drive([[maybe_unused]] std::uint64_t seed) {
#if HOOKPROOF_HAS_LIBFUZZER
  // The Worker looks after time, memory and crashes. A seed of 0 would mean a random one.
  std::vector<std::string> words{"libFuzzer",
                                 "-timeout=0",
                                 "-rss_limit_mb=0",
                                 "-malloc_limit_mb=0",
                                 "-detect_leaks=0",
                                 "-handle_int=0",
                                 "-handle_term=0",
                                 "-handle_segv=0",
                                 "-handle_abrt=0",
                                 "-handle_xfsz=0",
                                 "-verbosity=0",
                                 "-report_slow_units=1000000000",
                                 "-max_len=" + std::to_string(max_input_bytes),
                                 "-seed=" + std::to_string(1 + seed % 0x7FFFFFFEU)};
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  int argc = static_cast<int>(words.size());
  char** argv = arguments.data();
  LLVMFuzzerRunDriver(&argc, &argv, [](const std::uint8_t* data, std::size_t size) {
    driver->test({data, size});
    return 0;
  });
#endif
  _exit(1);
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  return driver->next_input({data, size}, {}, {data, room}, seed);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* one, std::size_t size,
                                                 const std::uint8_t* other, std::size_t other_size,
                                                 std::uint8_t* out, std::size_t room,
                                                 unsigned seed) {
  return driver->next_input({one, size}, {other, other_size}, {out, room}, seed);
}

bool LibFuzzer::is_linked() { return HOOKPROOF_HAS_LIBFUZZER; }

LibFuzzer::LibFuzzer(const Rules& rules, const Donor& donor, std::uint64_t seed)
    : log_(std::tmpfile(), std::fclose) {
  std::array<int, 2> ends{};
  if (!log_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_system("open a socket for libFuzzer");
  const pid_t parent = getpid();
  process_ = fork();
  if (process_ == 0) {
    become_child_of(parent);
    close(ends[0]);
    dup2(fileno(log_.get()), STDERR_FILENO);
    driver = new Driver{rules, donor, ends[1]};
    drive(seed);
  }
  close(ends[1]);
  socket_ = ends[0];
  if (process_ > 0) return;
  close(socket_);
  fail_system("start libFuzzer");
}

LibFuzzer::~LibFuzzer() {
  if (process_ > 0 && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
  close(socket_);
}

void LibFuzzer::offer(const Program& program, const Counters& counters) {
  send(socket_, {format(program), counters});
}

std::optional<Program> LibFuzzer::mutant() {
  send(socket_, {});
  if (const auto text = wire::receive(socket_)) return parse(*text).program;
  int status = 0;
  waitpid(std::exchange(process_, -1), &status, 0);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return std::nullopt;
  std::string printed(max_input_bytes, '\0');
  const ssize_t length = pread(fileno(log_.get()), printed.data(), printed.size(), 0);
  printed.resize(length > 0 ? static_cast<std::size_t>(length) : 0);
  throw EnvironmentError("libFuzzer " + describe_ending(status) + ":\n" + printed);
}

void LibFuzzer::report(const Counters& counters) { send(socket_, {{}, counters}); }

}  // namespace hookproof
