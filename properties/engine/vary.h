// Turns a generated program of plain operations into one that uses more of the language. Each pass
// draws its own swarm, and may use what the subject lacks: restrict_to() takes that out again.
#pragma once

#include "model/rules.h"
#include "properties/engine/dice.h"

namespace hookproof {

/// Other ways to register: in front, globally, in place of the others, in a second registry.
void vary_registration(Program& program, Dice& dice, const Rules& rules);
/// Exceptions, reactions, scopes, keywords, grad mode, sharing, copies and their ends.
void vary_lifecycle(Program& program, Dice& dice, const Rules& rules);

}  // namespace hookproof
