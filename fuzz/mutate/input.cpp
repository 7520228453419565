#include "fuzz/mutate/input.h"

#include <algorithm>

#include "fuzz/mutate/mutate.h"
#include "model/text/format.h"

namespace hookproof {

std::optional<Source> read_input(std::span<const std::uint8_t> input, const Rules& rules) {
  try {
    Source source = parse({reinterpret_cast<const char*>(input.data()), input.size()});
    const Program& program = source.program;
    const bool fits =
        !program.operations.empty() && supports(rules, program) && is_affordable(program);
    return fits ? std::optional(std::move(source)) : std::nullopt;
  } catch (const ParseError&) {
    return std::nullopt;
  }
}

std::size_t write_input(Program program, std::span<std::uint8_t> room) {
  std::string text = format(program);
  while (text.size() > room.size() && !program.operations.empty()) {
    program.operations.pop_back();
    text = format(program);
  }
  const std::size_t size = std::min(text.size(), room.size());
  std::copy_n(text.begin(), size, room.begin());
  return size;
}

}  // namespace hookproof
