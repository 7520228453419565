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
  /// Those of the modules, or else that of the `network` line.
  std::vector<Position> module_positions;
  std::vector<Position> operation_positions;
  std::vector<Comment> comments;
};

/// Throws ParseError.
Source parse(std::string_view bytes);

}  // namespace hookproof
