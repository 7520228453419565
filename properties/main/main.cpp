// The native binary: it has the C++ subjects, and hands any other over to Python.
#include <cstdlib>
#include <filesystem>

#include "fuzz/campaign/verbs.h"
#include "properties/engine/worker/process.h"
#include "properties/subjects/hookchain/subject.h"
#include "properties/subjects/libtorch/subject.h"
#include "properties/subjects/seeded/faults.h"
#include "properties/subjects/seeded_torch/subjects.h"

namespace hookproof {
namespace {

[[noreturn]] void become(std::vector<std::string> command,
                         const std::vector<std::string>& arguments) {
  command.insert(command.end(), arguments.begin(), arguments.end());
  execute(command);
}

void hand_over_to_python(const std::vector<std::string>& arguments) {
  const char* chosen = std::getenv("HOOKPROOF_PYTHON");
  const std::string python = chosen && *chosen ? chosen : HOOKPROOF_BUILT_PYTHON;
  if (python.empty()) {
    throw EnvironmentError(
        "this build has no Python subjects; install Python's headers and pybind11 and configure "
        "again, or use ci/hookproof");
  }
  setenv("HOOKPROOF_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  // Avoid `python -m`, which would let a folder in the working directory shadow a library.
  become({python, HOOKPROOF_PYTHON_LAUNCHER}, arguments);
}

/// Restarts through ci/hookproof in the sanitized build, unless the user set HOOKPROOF_SANITIZE.
void hand_over_to_sanitizers(const std::vector<std::string>& arguments) {
  const char* script = std::getenv("HOOKPROOF_BUILDER");
  if (!script || std::getenv("HOOKPROOF_SANITIZE")) return;
  setenv("HOOKPROOF_SANITIZE", "1", 1);
  become({script}, arguments);
}

}  // namespace
}  // namespace hookproof

// AddressSanitizer keeps the stack of every allocation in a table that never shrinks. Beyond the
// caller of malloc it follows frame pointers, which LibTorch lacks, so further frames are junk that
// makes each stack a new one. ASAN_OPTIONS overrides this.
extern "C" const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "malloc_context_size=2:quarantine_size_mb=64";
}

int main(int argc, char** argv) {
  using namespace hookproof;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  // cluster.cpp runs the Dask client with this Python.
  setenv("HOOKPROOF_HOST_PYTHON", HOOKPROOF_BUILT_PYTHON, 0);
  Catalogue catalogue{
      .subjects = {}, .default_subject = "hookchain", .hand_over = hand_over_to_python};
  register_hookchain(catalogue.subjects);
  catalogue.subjects.back().before_campaign = [&] { hand_over_to_sanitizers(arguments); };
  register_libtorch(catalogue.subjects);
  seeded::register_all(catalogue.subjects);
  register_seeded_on_torch(catalogue.subjects);
  register_campaigns(catalogue);
  return run_command(arguments, catalogue);
}
