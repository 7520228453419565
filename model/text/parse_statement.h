// Reads a statement according to its Syntax. Both functions throw ParseError.
#pragma once

#include <optional>

#include "model/program/statement.h"
#include "model/text/line.h"

namespace hookproof {

/// Reads a keyword of one or two words that begins with `first`. The statement's slots stay unread.
std::optional<Statement> read_keyword(const Word& first, Line& line);
void read_slots(Statement& statement, Line& line);

}  // namespace hookproof
