// Program files on disk.
#pragma once

#include <string>
#include <vector>

#include "model/parse.h"

namespace hookproof {

struct ProgramFile {
  std::string path;
  Source source;
};

/// Reads each file, and the .hooks files under each folder. Every program that it gives has an
/// operation and is within the limits. Otherwise it throws one UsageError with a line for each bad
/// file.
std::vector<ProgramFile> read_programs(const std::vector<std::string>& paths);

/// Throws UsageError if files plainly cannot be made in `folder`. It need not exist yet.
void check_folder(const std::string& folder);

/// Makes the folder if need be. The file appears whole or not at all. Throws std::system_error.
void write_file(const std::string& path, const std::string& text);

}  // namespace hookproof
