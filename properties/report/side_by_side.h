#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "model/program/trace.h"
#include "model/text/parse.h"

namespace hookproof {

struct Row {
  std::string expected;
  std::string actual;
  bool differs = false;
};

/// Returns rows in which the events that both steps have are aligned. A long step is cut to the
/// rows around the first difference.
std::vector<Row> side_by_side(const Source& source, const Step& expected, const Step& actual);
/// Prints those rows as two columns, with `!` on each row that differs.
void print_side_by_side(std::ostream& out, const Source& source, const Step& expected,
                        const Step& actual);

}  // namespace hookproof
