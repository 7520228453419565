#pragma once

#include <string>

#include "fuzz/folder/folder.h"

namespace hookproof {

/// Writes the folder's report.html, which has no script and loads nothing, and gives its path.
/// Throws EnvironmentError.
std::string write_page(const Folder& folder, const Record& record);

}  // namespace hookproof
