// The mutator for libFuzzer, whose inputs are the texts of .hooks files. Every operation is allowed
// in every state, so a mutant needs no repair pass.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "model/program/rules.h"
#include "model/text/parse.h"

namespace hookproof {

/// Returns `program` with a few random changes. Some changes copy lines from `donor`, which must be
/// of the same family, so this is also crossover. The result is affordable and supported if
/// `program` was, and uses no lifecycle feature that neither input had.
Program mutate(Program program, const Program& donor, const Rules& rules, std::uint64_t seed);

/// Whether the program is small enough to be run thousands of times.
bool is_affordable(const Program& program);

/// Returns nothing unless the input is a program that the rules support and that is affordable.
std::optional<Source> read_input(std::span<const std::uint8_t> input, const Rules& rules);
/// Writes as many of the program's operations as there is room for, and returns the size.
std::size_t write_input(Program program, std::span<std::uint8_t> room);

}  // namespace hookproof
