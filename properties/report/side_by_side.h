#pragma once

#include <iosfwd>

#include "model/parse.h"
#include "model/trace.h"

namespace hookproof {

/// Two columns, aligned on the events that both have, with `!` on each row that differs. A long
/// step is cut to the rows around the first difference.
void print_side_by_side(std::ostream& out, const Source& source, const Step& expected,
                        const Step& actual);

}  // namespace hookproof
