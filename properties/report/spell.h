// The ways to spell a reproducer.
#pragma once

#include <string>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

struct Reproducer;
struct LineReproducer;

/// For the Python package, which spells it as a script. None of these is a stored format.
std::string to_json(const Reproducer& reproducer);
std::string to_json(const LineReproducer& reproducer);
/// The parts of that, which its rigs run as they spell them.
std::string to_json(const std::vector<Module>& modules);
std::string to_json(const Statement& statement, ModuleId module);

/// A GoogleTest case for hookchain.
std::string to_gtest(const Reproducer& reproducer);

}  // namespace hookproof
