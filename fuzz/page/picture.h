#pragma once

#include "fuzz/folder/record.h"
#include "properties/report/report.h"

namespace hookproof {

/// A saved finding as the campaign's report shows it.
FindingRecord picture_of(const FiledFinding& filed, const Report& report);

}  // namespace hookproof
