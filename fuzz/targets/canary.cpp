// A target with a seeded fault. It must fail, which shows that the fuzzing set-up can find bugs.
#include "fuzz/targets/target.h"
#include "properties/subjects/seeded/faults.h"

std::unique_ptr<hookproof::Library> hookproof::fuzzed_library() {
  return seeded::load(seeded::Fault::splice_drops_around);
}
