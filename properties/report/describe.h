// Describes events and failures in words, with the names that the program uses.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/program/failure.h"
#include "model/text/parse.h"

namespace hookproof {

/// Stands for the step after a program's last line.
inline constexpr std::string_view last_step = "(the modules are destroyed)";

/// Returns the module's path, followed by `'` if it is on the side that the first `clone` made.
std::string describe_module(const Program& program, ModuleId module);
std::string describe_context(const Program& program, StateSeen state);
/// Describes an event for one cell of a trace, as in `pre root.x a (412) state p #2`.
std::string describe_event(const Source& source, const Event& event);
std::string describe_observation(const Observation& observation);
/// Returns an empty string for Outcome::done.
std::string describe_outcome(const Step& step);
/// Returns one sentence, which names the broken law.
std::string describe_failure(const Source& source, const Failure& failure);

/// Returns a count with its noun, as in `1 time` or `1,024 times`.
std::string counted(std::size_t count, const std::string& noun);
std::string with_commas(std::size_t number);
/// Returns the number of characters in UTF-8 text.
std::size_t width_of(std::string_view text);
/// Pads the number to `digits` with leading zeros.
std::string in_hex(std::size_t number, int digits);
inline std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }
/// A separator at the end of the text adds no empty part.
std::vector<std::string> split_at(const std::string& text, char separator);

/// Escapes text for an element or an attribute in XML or HTML. It accepts any bytes, because names,
/// paths and a library's messages need not be valid UTF-8.
std::string escaped(std::string_view text);
/// Escapes each character that Markdown could take for markup.
std::string markdown_text(std::string_view text);

}  // namespace hookproof
