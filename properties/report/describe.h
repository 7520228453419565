// Events and failures in words, with the names that the program uses.
#pragma once

#include <string>

#include "model/program/failure.h"
#include "model/text/parse.h"

namespace hookproof {

/// Stands for the step after a program's last line.
inline constexpr std::string_view last_step = "(the modules are destroyed)";

/// With a `'` on the side of the first clone.
std::string describe_module(const Program& program, ModuleId module);
std::string describe_context(const Program& program, StateSeen state);
/// As one cell of a trace: `pre root.x a (412) state p #2`.
std::string describe_event(const Source& source, const Event& event);
std::string describe_observation(const Observation& observation);
/// Empty for Outcome::done.
std::string describe_outcome(const Step& step);
/// One sentence, which names the law.
std::string describe_failure(const Source& source, const Failure& failure);

/// `1 time`, `1,024 times`.
std::string counted(std::size_t count, const std::string& noun);
std::string with_commas(std::size_t number);
/// With leading zeros.
std::string in_hex(std::size_t number, int digits);

}  // namespace hookproof
