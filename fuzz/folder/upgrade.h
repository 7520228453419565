// Brings a campaign's record from an earlier version of the format up to the present one.
#pragma once

#include "fuzz/folder/record.h"

namespace hookproof {

/// Version 1 counted a toggle under its position among all of the subject's toggles, as in
/// `toggles/17`. This gives each its name. `rules` are those of the record's subject.
void upgrade(Record& record, const Rules& rules);

}  // namespace hookproof
