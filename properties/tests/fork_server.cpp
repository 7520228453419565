// Runs the hookproof command many times, each time in a fork of one process.
//
// Loading LibTorch takes a third of a second, and the tests run the command hundreds of times. This
// program is linked from the command's own object files with --wrap=main, so it starts here once
// the libraries are loaded. The class ForkServer in conftest.py describes the requests it reads.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

// The command's own main function.
extern "C" int __real_main(int argc, char** argv);  // NOLINT(bugprone-reserved-identifier)

namespace {

using Words = std::vector<std::string>;

constexpr int exit_could_not_start = 125;

/// Reads a count and then that many words. Returns no words at the end of the input.
Words read_words() {
  std::string count;
  if (!std::getline(std::cin, count, '\0')) return {};
  Words words(std::stoul(count));
  for (std::string& word : words) std::getline(std::cin, word, '\0');
  return words;
}

bool redirect(int descriptor, const std::string& file, int mode) {
  return dup2(open(file.c_str(), mode | O_CLOEXEC), descriptor) == descriptor;
}

/// `paths` holds the working folder, the file for the output and the file for the errors.
[[noreturn]] void run(const Words& paths, Words& variables, Words& arguments, char* program) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (chdir(paths.at(0).c_str()) != 0 || !redirect(STDIN_FILENO, "/dev/null", O_RDONLY) ||
      !redirect(STDOUT_FILENO, paths.at(1), O_WRONLY | O_APPEND) ||
      !redirect(STDERR_FILENO, paths.at(2), O_WRONLY | O_APPEND)) {
    _exit(exit_could_not_start);
  }
  for (std::string& variable : variables) {
    variable.find('=') == std::string::npos ? unsetenv(variable.c_str()) : putenv(variable.data());
  }
  std::vector<char*> argv{program};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const int status = __real_main(static_cast<int>(argv.size()) - 1, argv.data());
  std::fflush(nullptr);
  _exit(status);  // LibTorch's static destructors are slow too.
}

}  // namespace

extern "C" int __wrap_main(int argc, char** argv) {  // NOLINT(bugprone-reserved-identifier)
  // The command may start /proc/self/exe again, and expects that to be the command.
  if (argc > 1) return __real_main(argc, argv);
  for (Words paths = read_words(); !paths.empty(); paths = read_words()) {
    Words variables = read_words();
    Words arguments = read_words();
    const pid_t child = fork();
    if (child == 0) run(paths, variables, arguments, argv[0]);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) return exit_could_not_start;
    std::cout << (WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)) << '\n'
              << std::flush;
  }
  return 0;
}
