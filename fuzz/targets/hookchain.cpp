// hookchain on real modules.
#include "fuzz/targets/target.h"
#include "properties/subjects/hookchain_subject.h"

std::unique_ptr<hookproof::Library> hookproof::fuzzed_library() { return load_hookchain(); }
