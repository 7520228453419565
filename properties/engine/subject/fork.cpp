#include "properties/engine/subject/fork.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <memory>

#include "hookproof/adapter.h"

namespace hookproof {

ForkResult run_in_fork(const std::function<int()>& work) {
  const auto flush = [] {
    std::cout.flush();
    std::fflush(nullptr);
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  flush();
  const pid_t child = file ? fork() : -1;
  if (child < 0) throw EnvironmentError(std::string("cannot start a process: ") + strerror(errno));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(fileno(file.get()), stream);
    const int status = work();
    flush();
    _exit(status);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  ForkResult result{WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), {}};
  result.output.resize(static_cast<std::size_t>(lseek(fileno(file.get()), 0, SEEK_END)));
  if (pread(fileno(file.get()), result.output.data(), result.output.size(), 0) < 0)
    throw EnvironmentError(std::string("cannot read a process's output: ") + strerror(errno));
  return result;
}

}  // namespace hookproof
