// libFuzzer's entry points for a registry. Each input is a .hooks file, so `hookproof shrink` and
// `hookproof fuzz --from` can read the files that libFuzzer saves.
#include "fuzz/targets/target.h"

#include <iostream>

#include "fuzz/mutate/mutate.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/run/runner.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

/// libFuzzer treats these counters as extra coverage. Each signal sets one of them.
[[gnu::used,
  gnu::section("__libfuzzer_extra_counters")]] std::array<std::uint8_t, 1U << 15U> situations;

struct Target {
  Target() { library->start("cpu"); }
  std::unique_ptr<Library> library = fuzzed_library();
  Rules rules = rules_of(*library);
};

Target& target() {
  static Target only;
  return only;
}

std::optional<Source> read(const std::uint8_t* data, std::size_t size) {
  auto source = read_input({data, size}, target().rules);
  return source && source->program.family() == Family::hooks ? source : std::nullopt;
}

Program fresh(unsigned seed) {
  return generate(seed, seed / 2 % 26, seed % 2 == 0 ? Profile::core : Profile::lifecycle,
                  target().rules);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr int rejected = -1;
  const auto source = read(data, size);
  if (!source) return rejected;
  Progress progress;
  SignalCollector collector;
  try {
    const Verdict verdict = run(source->program, *target().library, target().rules, progress,
                                {.collector = &collector});
    if (verdict.failure) {
      std::cerr << describe_failure(*source, *verdict.failure) << '\n';
      std::abort();
    }
  } catch (const LimitError&) {
    return rejected;
  }
  for (const Signal signal : std::move(collector).finish())
    situations[signal % situations.size()] = 1;
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  const auto source = seed % 16 < 14 ? read(data, size) : std::nullopt;
  return write_input(
      source ? mutate(source->program, fresh(seed), target().rules, seed) : fresh(seed),
      {data, room});
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* one, std::size_t size,
                                                 const std::uint8_t* other, std::size_t other_size,
                                                 std::uint8_t* out, std::size_t room,
                                                 unsigned seed) {
  const auto source = read(one, size);
  const auto donor = read(other, other_size);
  return source && donor
             ? write_input(mutate(source->program, donor->program, target().rules, seed),
                           {out, room})
             : 0;
}

}  // namespace hookproof
