#include <filesystem>
#include <iostream>

#include "properties/command/files.h"
#include "properties/command/output.h"
#include "properties/command/verbs.h"

namespace hookproof {

int promote_finding(const Options& options) {
  namespace fs = std::filesystem;
  const std::string from = read_one_program(options.paths.front(), "promote").path;
  if (std::error_code ignored; !fs::is_directory(options.regressions, ignored)) {
    throw UsageError("hookproof: there is no folder " + options.regressions +
                     "; name the regressions' folder with --to");
  }
  std::string name = options.name.empty() ? fs::path(from).filename().string() : options.name;
  if (name.find('/') != std::string::npos) {
    throw UsageError("hookproof: --name takes a file's name, and --to its folder");
  }
  if (!name.ends_with(".hooks")) name += ".hooks";
  const std::string to = fs::path(options.regressions) / name;
  const std::string bytes = read_bytes(from);
  if (fs::exists(to) && read_bytes(to) != bytes) {
    throw UsageError("hookproof: " + to + " is another program; choose a name with --name");
  }
  write_or_fail(to, bytes);
  std::cout << to << '\n';
  return exit_code::clean;
}

}  // namespace hookproof
