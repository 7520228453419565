#include "properties/command/files.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "model/program/limits.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

/// Returns the error with `FILE:LINE:COLUMN: ` before its message.
UsageError located(const std::string& path, const ParseError& error) {
  return UsageError(path + ":" + std::to_string(error.position.line) + ":" +
                    std::to_string(error.position.column) + ": " + error.what());
}

void check_limits(const Source& source, const Rules& rules) {
  if (const auto obstacle = first_obstacle(source.program, rules)) {
    throw ParseError(source.operation_positions[obstacle->step], obstacle->over_limit);
  }
}

ProgramFile read_program(const std::string& path) {
  if (path.ends_with(".py")) {
    throw UsageError(
        path +
        ": this is a script, and hookproof takes a .hooks program here. To "
        "shrink what a script does, declare its model and features as a Network and "
        "run `hookproof check FILE.py:NAME`. See \"From a script\" in docs/networks.md");
  }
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

[[noreturn]] void reject(Position position, const std::string& cause) {
  throw ParseError(position, "unsupported: " + cause);
}

[[noreturn]] void reject_network(const Source& source, Position position, const Rules& rules,
                                 const std::string& subject) {
  if (source.is_translated) reject(position, subject + " cannot run these stock-hook lines");
  const std::string& name = source.program.network;
  const Position top = source.module_positions.empty() ? position : source.module_positions.front();
  if (rules.network() && !name.empty()) reject(top, "a user's network takes no 'network' line");
  if (!rules.network() && !rules.networks().empty()) {
    std::vector<std::string_view> names;
    for (const NetworkInfo& network : rules.networks()) {
      if (!network.profile.empty()) names.emplace_back(network.name);
    }
    reject(top, "this program needs a 'network' line that names one of the networks of " + subject +
                    ": " + joined(names));
  }
  if (!name.empty()) reject(top, subject + " has no network '" + name + "'");
  reject(position, "no module has been declared, so this is a network's line, and " + subject +
                       " is no network. Name one with --subject FILE.py:NAME");
}

}  // namespace

std::string read_bytes(const std::string& path) {
  // Each file is read twice, for its subject and then to run it. Cache pipes, which allow one read.
  static std::map<std::string, std::string> from_pipes;
  if (const auto found = from_pipes.find(path); found != from_pipes.end()) return found->second;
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
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) from_pipes[path] = bytes;
  return bytes;
}

std::vector<std::string> program_files(const std::string& path) {
  std::error_code ignored;  // Any error is reported when the path is read as a file.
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

std::vector<Witness> read_witnesses(const std::string& path, Role role) {
  std::vector<Witness> bugs;
  for (auto& [file, source] : read_programs(program_files(path))) {
    try {
      if (source.program.family() != Family::network) check_limits(source, {});
      bugs.push_back(read_witness(file, std::move(source), role));
    } catch (const ParseError& error) {
      throw located(file, error);
    }
  }
  return bugs;
}

void check_support(const ProgramFile& file, const Rules& rules, const std::string& subject) {
  const Source& source = file.source;
  const Program& program = source.program;
  const auto reject_feature = [&](Position position, std::string_view feature) {
    if (feature == an_accelerator) reject(position, "this line needs --device virtual or cuda");
    if (feature == a_network) reject_network(source, position, rules, subject);
    const char* lacks = program.family() == Family::network
                            ? " has no line, toggle, call, option, module or registry '"
                            : " lacks the feature '";
    reject(position, subject + lacks + std::string(feature) + "'");
  };
  try {
    for (std::size_t i = 0; i < program.modules.size(); ++i) {
      if (const auto feature = lacking(program.modules[i], program, rules))
        reject_feature(source.module_positions[i + (program.network.empty() ? 0 : 1)], *feature);
    }
    for (std::size_t i = 0; i < program.operations.size(); ++i) {
      if (const auto feature = lacking(program.operations[i], rules, program.network))
        reject_feature(source.operation_positions[i], *feature);
    }
    if (!supports(rules, program) && !program.earlier.empty())
      reject({}, subject + " cannot run one of the earlier programs");
    check_limits(source, rules);
  } catch (const ParseError& error) {
    throw located(file.path, error);
  }
}

}  // namespace hookproof
