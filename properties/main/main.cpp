// The native binary: it has the C++ subjects, and hands any other over to Python.
#include <cstdlib>
#include <filesystem>

#include "properties/command/command.h"
#include "properties/engine/worker/process.h"
#include "properties/report/spell.h"
#include "properties/subjects/seeded/canary.h"
#include "properties/subjects/seeded/faults.h"
#include "properties/subjects/seeded_torch/offload.h"
#include "properties/subjects/libtorch/subject.h"
#include "properties/subjects/hookchain/subject.h"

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
  // Not `-m`, which would let any folder in the working directory stand in for a library.
  become({python, HOOKPROOF_PYTHON_LAUNCHER}, arguments);
}

/// ci/hookproof can make that build, and does unless the user has chosen one.
void hand_over_to_sanitizers(const std::vector<std::string>& arguments) {
  const char* script = std::getenv("HOOKPROOF_BUILDER");
  if (!script || std::getenv("HOOKPROOF_SANITIZE")) return;
  setenv("HOOKPROOF_SANITIZE", "1", 1);
  become({script}, arguments);
}

template <class Fault>
CatalogueEntry seeded_subject(Fault fault, std::string_view name, std::string_view summary) {
  return {"seeded:" + std::string(name), std::string(summary),
          [fault] { return seeded::load(fault); }, true};
}

}  // namespace
}  // namespace hookproof

// With the usual 30 frames for each allocation, AddressSanitizer's table of stacks grows all night,
// since chains of hooks make ever new ones. ASAN_OPTIONS overrides this.
extern "C" const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "malloc_context_size=4:quarantine_size_mb=64";
}

int main(int argc, char** argv) {
  using namespace hookproof;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  // For a cluster's client.
  setenv("HOOKPROOF_HOST_PYTHON", HOOKPROOF_BUILT_PYTHON, 0);
  Catalogue catalogue{
      .subjects = {{.name = "hookchain",
                    .summary = "our registry, on real LibTorch modules",
                    .load = load_hookchain,
                    .spell = to_gtest,
                    .before_campaign = [&] { hand_over_to_sanitizers(arguments); }}},
      .default_subject = "hookchain",
      .hand_over = hand_over_to_python};
  catalogue.subjects.push_back({.name = "libtorch",
                                .summary = "LibTorch's own Tensor::register_hook",
                                .load = load_libtorch,
                                .known = {HOOKPROOF_KNOWN "/libtorch"}});
  catalogue.subjects.push_back({"seeded:unguarded-pack",
                                "nothing stops a pack hook from changing its input",
                                load_unguarded_pack, true});
  catalogue.subjects.push_back(
      seeded_subject(seeded::Fault::none, "none", "no fault, as a control"));
  catalogue.subjects.push_back(seeded_subject(seeded::Fault::none_in_lifecycle, "none-in-lifecycle",
                                              "no fault, with the lifecycle profile"));
  catalogue.subjects.push_back(
      seeded_subject(seeded::Canary::three_faults, "canary", "a crash, a hang and a mismatch"));
  catalogue.subjects.push_back(
      seeded_subject(seeded::Canary::glutton, "glutton", "memory that grows without end"));
  for (const auto& fault : seeded::faults()) {
    catalogue.subjects.push_back(seeded_subject(fault.fault, fault.name, fault.mistake));
  }
  for (const auto& fault : seeded::offload_faults()) {
    catalogue.subjects.push_back(seeded_subject(fault.fault, fault.name, fault.mistake));
  }
  return run_command(arguments, catalogue);
}
