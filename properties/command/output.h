// Writing files, and seeing beforehand that they can be written.
#pragma once

#include <string>

namespace hookproof {

/// Throws UsageError if files plainly cannot be made in `folder`. It need not exist yet.
void check_folder(const std::string& folder);
/// The same for the file of --junit.
void check_junit_file(const std::string& path);

/// Makes the folder if need be. The file appears whole or not at all, even on `kill -9`. Throws
/// std::system_error.
void write_file(const std::string& path, const std::string& text);
/// The same, but it throws EnvironmentError.
void write_or_fail(const std::string& path, const std::string& text);

}  // namespace hookproof
