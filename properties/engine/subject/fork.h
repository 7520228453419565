// Runs work in a fork, so that a crash or a started device leaves this process as it was.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace hookproof {

/// Throws EnvironmentError with errno's cause: `cannot WHAT: ...`.
[[noreturn]] void fail_system(const char* what);

/// Call this before a fork, which would otherwise write what is buffered a second time.
void flush_output();

struct ForkResult {
  /// The exit status, or minus the number of the signal that ended the fork.
  int status = 0;
  /// What it wrote to standard output and standard error.
  std::string output;
};

/// `work` returns the exit status, and must not throw. The fork ends if this process does.
ForkResult run_in_fork(const std::function<int()>& work);

/// Call this in the fork. It leaves all that has been written so far out of the result's `output`.
void discard_output();

/// A file that has no name, and that a later fork shares with this process.
class SharedFile {
 public:
  SharedFile();
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }
  [[nodiscard]] std::string read() const;

  /// Appends the message's size and then the message, as in wire.h. It survives the sender's crash.
  void send(std::string_view message) const;
  /// Returns the last message that was sent whole, or an empty one if there is none.
  [[nodiscard]] std::string latest_message() const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace hookproof
