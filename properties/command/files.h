// Reading program files.
#pragma once

#include <string>
#include <vector>

#include "model/text/parse.h"
#include "properties/command/options.h"
#include "properties/engine/search/known.h"

namespace hookproof {

struct ProgramFile {
  std::string path;
  Source source;
};

/// Reads each file, and the .hooks files under each folder. Rejects a program with no operations,
/// but leaves the limits that depend on the subject to check_support(). Throws one UsageError with
/// a line for each bad file.
std::vector<ProgramFile> read_programs(const std::vector<std::string>& paths);

/// Returns a file's bytes, and stops reading once past limits::file_bytes. Throws UsageError.
std::string read_bytes(const std::string& path);
/// Returns the path itself, or for a folder the sorted .hooks files under it. Throws UsageError.
std::vector<std::string> program_files(const std::string& path);

/// Like read_programs(), for a verb that takes one file and no folder.
ProgramFile read_one_program(const std::string& path, const std::string& verb);
/// Reads the witnesses of known bugs from a file or folder. The folder may be empty.
std::vector<Witness> read_witnesses(const std::string& path, Role role);

/// Throws UsageError at the first line that needs what the subject lacks, or that goes over a limit
/// under its rules.
void check_support(const ProgramFile& file, const Rules& rules, const std::string& subject);

}  // namespace hookproof
