// Turns a generated program of plain operations into one that uses more of the language. Each pass
// draws its own swarm, and may use what the subject lacks: restrict_to() takes that out again.
#pragma once

#include "model/program/rules.h"
#include "properties/engine/generate/random.h"

namespace hookproof {

/// Adds other ways to register: in front, globally, in place of the others, in a second registry.
void add_registration_flags(Program& program, Random& random, const Rules& rules);
/// Adds exceptions, reactions, scopes, keywords, grad mode, sharing, clones and drops.
void add_lifecycle(Program& program, Random& random, const Rules& rules);

}  // namespace hookproof
