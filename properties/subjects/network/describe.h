// Turns a declaration into what the engine knows of it.
#pragma once

#include "properties/subjects/network/subject.h"

namespace hookproof {

/// Leaves out what has to be measured. Throws EnvironmentError with what to change.
NetworkInfo describe(const Network<detail::AnyModel>& declared);
/// Makes `info.blocks` the modules that lines may name, and lets probes go through hookchain there.
void offer_probes(NetworkInfo& info);

}  // namespace hookproof
