// Reads the .hooks format, which docs/file-format.md defines.
#pragma once

#include <string_view>
#include <vector>

#include "model/program/program.h"
#include "model/text/lexer.h"

namespace hookproof {

/// A program, and where each of its parts stands in the text.
struct Source {
  Program program;
  /// That of the `network` line if there is one, and then those of the modules.
  std::vector<Position> module_positions;
  std::vector<Position> operation_positions;
  std::vector<Comment> comments;
  /// The file has stock-hook lines, and its comments speak of those and not of `program`.
  bool is_translated = false;
};

/// Throws ParseError.
Source parse(std::string_view bytes);

}  // namespace hookproof
