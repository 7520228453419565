#include "properties/command/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "hookproof/adapter.h"
#include "properties/command/options.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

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

/// Throws std::system_error.
void write_file(const std::string& path, const std::string& text) {
  const fs::path folder = fs::absolute(path).parent_path();
  fs::create_directories(folder);
  const std::string partial = path + "." + std::to_string(getpid()) + ".part";
  // Where the file system has O_TMPFILE, the file gets a name only once it is complete.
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

}  // namespace

void check_folder(const std::string& folder) {
  if (folder.empty()) throw UsageError("hookproof: --out needs the name of a folder");
  if (const auto cause = obstacle_to_writing_in(folder)) {
    throw UsageError("hookproof: findings cannot be saved in " + folder + ", because " + *cause +
                     "; choose another with --out");
  }
}

void check_file(const std::string& option, const std::string& path) {
  std::error_code ignored;
  auto cause = obstacle_to_writing_in(fs::absolute(path, ignored).parent_path());
  if (fs::path(path).filename().empty()) cause = "that is not the name of a file";
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    cause = "it is not a plain file";
  }
  if (cause)
    throw UsageError("hookproof: " + option + " cannot write '" + path + "', because " + *cause);
}

void write_or_fail(const std::string& path, const std::string& text) {
  try {
    write_file(path, text);
  } catch (const std::system_error& error) {
    throw EnvironmentError("cannot write " + path + ": " + error.code().message());
  }
}

}  // namespace hookproof
