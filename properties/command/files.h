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

/// With the file, the line and the column before the cause.
UsageError located(const std::string& path, const ParseError& error);

/// Reads each file, and the .hooks files under each folder. Every program that it gives has an
/// operation. Whether running it goes over a limit depends on the subject. It throws one UsageError
/// with a line for each bad file.
std::vector<ProgramFile> read_programs(const std::vector<std::string>& paths);

/// A file's bytes, up to just past the limit on a program's. Throws UsageError.
std::string read_bytes(const std::string& path);
/// The file itself, or the .hooks files under the folder, sorted. Throws UsageError.
std::vector<std::string> program_files(const std::string& path);

/// As read_programs, for a verb that takes no folder.
ProgramFile read_one_program(const std::string& path, const std::string& verb);
/// The same for known bugs' witnesses, where a folder may be empty.
std::vector<Witness> read_witnesses(const std::string& path, Role role);

/// Throws UsageError at the first line that needs what the subject lacks, or that goes over a limit
/// under its rules.
void check_support(const ProgramFile& file, const Rules& rules, const std::string& subject);

}  // namespace hookproof
