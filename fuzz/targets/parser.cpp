// Any input must either be rejected with a position, or survive formatting and parsing again.
#include <iostream>

#include "model/text/format.h"
#include "model/text/parse.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace hookproof;
  Program program;
  try {
    program = parse({reinterpret_cast<const char*>(data), size}).program;
  } catch (const ParseError& error) {
    if (error.position.line == 0 || error.position.column == 0) std::abort();
    return 0;
  }
  if (parse(format(program)).program != program) {
    std::cerr << "This does not read back as the program that it was printed from:\n"
              << format(program);
    std::abort();
  }
  return 0;
}
