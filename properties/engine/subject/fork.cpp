#include "properties/engine/subject/fork.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <iostream>

#include "hookproof/adapter.h"

namespace hookproof {

void fail_system(const char* what) {
  throw EnvironmentError(std::string("cannot ") + what + ": " + std::strerror(errno));
}

void flush_output() {
  std::cout.flush();
  std::fflush(nullptr);
}

ForkResult run_in_fork(const std::function<int()>& work) {
  const SharedFile output;
  flush_output();
  const pid_t child = fork();
  if (child < 0) fail_system("start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.descriptor(), stream);
    const int status = work();
    flush_output();
    _exit(status);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), output.read()};
}

void discard_output() {
  flush_output();
  if (ftruncate(STDOUT_FILENO, 0) == 0) lseek(STDOUT_FILENO, 0, SEEK_SET);
}

SharedFile::SharedFile() : file_(std::tmpfile(), std::fclose) {
  if (!file_) fail_system("start a process");
}

std::string SharedFile::read() const {
  std::string bytes(static_cast<std::size_t>(lseek(descriptor(), 0, SEEK_END)), '\0');
  if (pread(descriptor(), bytes.data(), bytes.size(), 0) < 0)
    fail_system("read a process's output");
  return bytes;
}

void SharedFile::send(std::string_view message) const {
  const std::size_t size = message.size();
  std::fwrite(&size, sizeof size, 1, file_.get());
  std::fwrite(message.data(), 1, size, file_.get());
  std::fflush(file_.get());
}

std::string SharedFile::latest_message() const {
  const std::string bytes = read();
  std::string_view latest;
  std::string_view rest = bytes;
  for (std::size_t size = 0; rest.size() >= sizeof size; rest.remove_prefix(sizeof size + size)) {
    std::memcpy(&size, rest.data(), sizeof size);
    if (size > rest.size() - sizeof size) break;
    latest = rest.substr(sizeof size, size);
  }
  return std::string(latest);
}

}  // namespace hookproof
