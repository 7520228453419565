#pragma once

#include "fuzz/folder/record.h"
#include "properties/report/report.h"

namespace hookproof {

/// Converts a saved finding to the record that the campaign's report shows.
FindingRecord picture_of(const FiledFinding& filed, const Report& report);

}  // namespace hookproof
