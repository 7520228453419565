// Programs as libFuzzer's inputs. An input is the text of a .hooks file.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "model/program/rules.h"
#include "model/text/parse.h"

namespace hookproof {

/// Returns nothing unless the input is a program that the rules support and that is affordable.
std::optional<Source> read_input(std::span<const std::uint8_t> input, const Rules& rules);
/// Writes as many of the program's operations as there is room for, and returns the size.
std::size_t write_input(Program program, std::span<std::uint8_t> room);

}  // namespace hookproof
