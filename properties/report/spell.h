// A reproducer as text.
#pragma once

#include <string>

namespace hookproof {

struct Reproducer;

/// For the Python host, which spells it for its subjects.
std::string to_json(const Reproducer& reproducer);
/// A GoogleTest case for hookchain.
std::string to_gtest(const Reproducer& reproducer);

}  // namespace hookproof
