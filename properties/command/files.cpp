#include "properties/command/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "model/limits.h"
#include "model/reference.h"
#include "properties/command/options.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

/// Stops just past the limit, so that an endless file is refused too.
std::string read_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file && bytes.size() <= limits::file_bytes) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (!file.is_open() || file.bad()) {
    throw UsageError(path + ": cannot be read: " + std::strerror(errno));
  }
  return bytes;
}

void check_runnable(const Source& source) {
  const auto& [modules, operations] = source.program;
  if (operations.empty()) {
    throw ParseError(modules.empty() ? Position{} : source.module_positions.back(),
                     "the program has no operations, so it would check nothing");
  }
  Reference reference(modules, Dialect{});
  for (std::size_t i = 0; i < operations.size(); ++i) {
    try {
      reference.apply(operations[i]);
    } catch (const LimitError& error) {
      throw ParseError(source.operation_positions[i], error.what());
    }
  }
}

ProgramFile read_program(const std::string& path) {
  try {
    Source source = parse(read_bytes(path));
    check_runnable(source);
    return {path, std::move(source)};
  } catch (const ParseError& error) {
    throw UsageError(path + ":" + std::to_string(error.position.line) + ":" +
                     std::to_string(error.position.column) + ": " + error.what());
  }
}

std::vector<std::string> expand(const std::string& path) {
  std::error_code ignored;  // Reading it as a file gives the cause.
  if (!fs::is_directory(path, ignored)) return {path};
  std::vector<std::string> files;
  try {
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      const std::string extension = entry.path().extension().string();
      if (strcasecmp(extension.c_str(), ".hooks") == 0 && !entry.is_directory(ignored)) {
        files.push_back(entry.path().string());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw UsageError(path + ": cannot be listed: " + error.code().message());
  }
  if (files.empty()) throw UsageError(path + ": this folder has no .hooks files");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

std::vector<ProgramFile> read_programs(const std::vector<std::string>& paths) {
  std::vector<ProgramFile> programs;
  std::string errors;
  for (const std::string& path : paths) {
    for (const std::string& file : expand(path)) {
      try {
        programs.push_back(read_program(file));
      } catch (const UsageError& error) {
        errors.append(errors.empty() ? "" : "\n").append(error.what());
      }
    }
  }
  if (!errors.empty()) throw UsageError(errors);
  return programs;
}

void check_folder(const std::string& folder) {
  if (folder.empty()) throw UsageError("hookproof: --out needs the name of a folder");
  std::error_code ignored;
  fs::path existing = fs::absolute(folder, ignored);
  while (existing.has_relative_path() && !fs::exists(existing, ignored)) {
    existing = existing.parent_path();
  }
  const bool is_folder = fs::is_directory(existing, ignored);
  if (is_folder && access(existing.c_str(), W_OK | X_OK) == 0) return;
  throw UsageError("hookproof: findings cannot be saved in " + folder + ", because " +
                   existing.string() + (is_folder ? " is not writable" : " is not a folder") +
                   "; choose another with --out");
}

void write_file(const std::string& path, const std::string& text) {
  fs::create_directories(fs::path(path).parent_path());
  const std::string partial = path + "." + std::to_string(getpid()) + ".part";
  std::ofstream file(partial, std::ios::binary);
  file << text;
  file.close();
  if (!file || std::rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(partial.c_str());
    throw std::system_error(cause, std::generic_category());
  }
}

}  // namespace hookproof
