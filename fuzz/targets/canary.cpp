// It must fail, or the other targets could be clean through a broken set-up.
#include "fuzz/targets/target.h"
#include "properties/subjects/seeded/faults.h"

std::unique_ptr<hookproof::Library> hookproof::fuzzed_library() {
  return seeded::load(seeded::Fault::splice_drops_around);
}
