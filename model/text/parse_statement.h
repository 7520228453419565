// Reads a statement by its form. Both throw ParseError.
#pragma once

#include <optional>

#include "model/program/statement.h"
#include "model/text/line.h"

namespace hookproof {

/// The form that begins with `first`, with its slots unread. It takes a keyword's second word.
std::optional<Statement> read_keyword(const Word& first, Line& line);
void read_slots(Statement& statement, Line& line);

}  // namespace hookproof
