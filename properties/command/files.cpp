#include "properties/command/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "model/limits.h"
#include "model/oracle.h"
#include "model/reference.h"
#include "properties/command/options.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

UsageError located(const std::string& path, const ParseError& error) {
  return UsageError(path + ":" + std::to_string(error.position.line) + ":" +
                    std::to_string(error.position.column) + ": " + error.what());
}

void check_limits(const Source& source, const Rules& rules) {
  const auto& [modules, operations] = source.program;
  Reference reference(modules, rules);
  const auto oracle =
      source.program.family() == Family::hooks ? nullptr : make_oracle(source.program, rules);
  for (std::size_t i = 0; i < operations.size(); ++i) {
    try {
      oracle ? void(oracle->plan(operations[i])) : void(reference.apply(operations[i]));
    } catch (const LimitError& error) {
      throw ParseError(source.operation_positions[i], error.what());
    }
  }
}

ProgramFile read_program(const std::string& path) {
  try {
    Source source = parse(read_bytes(path));
    if (source.program.operations.empty()) {
      throw ParseError(
          source.module_positions.empty() ? Position{} : source.module_positions.back(),
          "the program has no operations, so it would check nothing");
    }
    return {path, std::move(source)};
  } catch (const ParseError& error) {
    throw located(path, error);
  }
}

std::optional<std::string> obstacle_to_writing_in(const fs::path& folder) {
  std::error_code ignored;
  fs::path existing = fs::absolute(folder, ignored);
  while (existing.has_relative_path() && !fs::exists(existing, ignored)) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing, ignored)) return existing.string() + " is not a folder";
  if (access(existing.c_str(), W_OK | X_OK) != 0) return existing.string() + " is not writable";
  return std::nullopt;
}

}  // namespace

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

std::vector<std::string> program_files(const std::string& path) {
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
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<ProgramFile> read_programs(const std::vector<std::string>& paths) {
  std::vector<ProgramFile> programs;
  std::string errors;
  for (const std::string& path : paths) {
    const auto files = program_files(path);
    if (files.empty()) throw UsageError(path + ": this folder has no .hooks files");
    for (const std::string& file : files) {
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

ProgramFile read_one_program(const std::string& path, const std::string& verb) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    throw UsageError(path + ": this is a folder, and " + verb + " takes one file");
  }
  return read_program(path);
}

std::vector<KnownBug> read_known_bugs(const std::string& path, Role role) {
  std::vector<KnownBug> bugs;
  for (auto& [file, source] : read_programs(program_files(path))) {
    try {
      check_limits(source, {});
      bugs.push_back(read_known_bug(file, std::move(source), role));
    } catch (const ParseError& error) {
      throw located(file, error);
    }
  }
  return bugs;
}

void check_support(const ProgramFile& file, const Rules& rules, const std::string& subject) {
  const Source& source = file.source;
  const auto reject = [&](Position position, std::string_view feature) {
    if (feature == an_accelerator) {
      throw ParseError(position, "unsupported: this line needs --device virtual or cuda");
    }
    throw ParseError(
        position, "unsupported: " + subject + " lacks the feature '" + std::string(feature) + "'");
  };
  try {
    for (std::size_t i = 0; i < source.program.modules.size(); ++i) {
      if (const auto feature = lacking(source.program.modules[i], source.program.family(), rules)) {
        reject(source.module_positions[i], *feature);
      }
    }
    for (std::size_t i = 0; i < source.program.operations.size(); ++i) {
      if (const auto feature = lacking(source.program.operations[i], rules)) {
        reject(source.operation_positions[i], *feature);
      }
    }
    check_limits(source, rules);
  } catch (const ParseError& error) {
    throw located(file.path, error);
  }
}

void check_folder(const std::string& folder) {
  if (folder.empty()) throw UsageError("hookproof: --out needs the name of a folder");
  if (const auto cause = obstacle_to_writing_in(folder)) {
    throw UsageError("hookproof: findings cannot be saved in " + folder + ", because " + *cause +
                     "; choose another with --out");
  }
}

void check_junit_file(const std::string& path) {
  std::error_code ignored;
  auto cause = obstacle_to_writing_in(fs::absolute(path, ignored).parent_path());
  if (fs::path(path).filename().empty()) cause = "that is not the name of a file";
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    cause = "it is not a plain file";
  }
  if (cause) throw UsageError("hookproof: --junit cannot write '" + path + "', because " + *cause);
}

void write_file(const std::string& path, const std::string& text) {
  const fs::path folder = fs::absolute(path).parent_path();
  fs::create_directories(folder);
  const std::string partial = path + "." + std::to_string(getpid()) + ".part";
  // Where the file system allows, it has no name at all until it is whole.
  int file = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  const bool nameless = file >= 0;
  if (!nameless) file = open(partial.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0666);
  bool sound = file >= 0;
  for (std::string_view rest = text; sound && !rest.empty();) {
    const ssize_t written = write(file, rest.data(), rest.size());
    sound = written >= 0;
    if (sound) rest.remove_prefix(static_cast<std::size_t>(written));
  }
  const auto name = [&](const std::string& as) {
    const std::string own = "/proc/self/fd/" + std::to_string(file);
    return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, as.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (sound && !(nameless && name(path))) {
    sound = (!nameless || name(partial)) && std::rename(partial.c_str(), path.c_str()) == 0;
  }
  const int cause = errno;
  if (file >= 0) close(file);
  if (sound) return;
  unlink(partial.c_str());
  throw std::system_error(cause, std::generic_category());
}

void write_or_fail(const std::string& path, const std::string& text) {
  try {
    write_file(path, text);
  } catch (const std::system_error& error) {
    throw EnvironmentError("cannot write " + path + ": " + error.code().message());
  }
}

}  // namespace hookproof
