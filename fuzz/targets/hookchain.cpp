// Fuzzes hookchain on real LibTorch modules.
#include "fuzz/targets/target.h"
#include "properties/subjects/hookchain/subject.h"

std::unique_ptr<hookproof::Library> hookproof::fuzzed_library() { return load_hookchain(); }

// OpenMP, which LibTorch starts, never frees a block of its own.
extern "C" const char* __lsan_default_suppressions() {  // NOLINT(bugprone-reserved-identifier)
  return "leak:___kmp_allocate\n";
}
