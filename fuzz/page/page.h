#pragma once

#include <string>

#include "fuzz/folder/folder.h"

namespace hookproof {

/// Writes the folder's report.html, which has no script and loads nothing, and returns its path.
/// Throws EnvironmentError.
std::string write_page(const Folder& folder, const Record& record);

/// The verb `report`. Returns the exit status.
int report_campaign(const Options& options);

}  // namespace hookproof
