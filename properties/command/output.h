// Writes files atomically, and checks beforehand that they can be written.
#pragma once

#include <string>

namespace hookproof {

/// Throws UsageError if files clearly cannot be created in `folder`, which need not exist yet.
void check_folder(const std::string& folder);
/// Throws UsageError if the file that `option` names clearly cannot be written.
void check_file(const std::string& option, const std::string& path);

/// Creates the file's folder if needed. The file appears whole or not at all, even on `kill -9`.
/// Throws EnvironmentError.
void write_or_fail(const std::string& path, const std::string& text);

}  // namespace hookproof
