// Checks a declaration by running it, and measures what the engine needs to know of it.
#pragma once

#include <string>

#include "properties/subjects/network/subject.h"

namespace hookproof {

[[noreturn]] void reject(const std::string& cause);

/// Fills in what is measured. The network's functions run in a fork, and each may take `seconds`.
/// For a network without a name it also checks the declaration, and throws EnvironmentError with
/// what to change. One that fails among several is left to the search.
void examine_in_fork(ExaminedNetwork& network, const std::string& device, double seconds);

}  // namespace hookproof
