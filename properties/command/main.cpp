// The native binary: it has the C++ subjects, and hands any other over to Python.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "properties/command/command.h"
#include "properties/report/spell.h"
#include "properties/seeded/faults.h"
#include "properties/seeded/offload.h"
#include "properties/subjects/hookchain_subject.h"

namespace hookproof {
namespace {

void hand_over_to_python(std::vector<std::string> arguments) {
  const char* chosen = std::getenv("HOOKPROOF_PYTHON");
  const std::string python = chosen && *chosen ? chosen : HOOKPROOF_BUILT_PYTHON;
  if (python.empty()) {
    throw EnvironmentError(
        "this build has no Python subjects; install Python's headers and pybind11 and configure "
        "again, or use ci/hookproof");
  }
  // Not `-m`, which would let any folder in the working directory stand in for a library.
  arguments.insert(arguments.begin(), {python, HOOKPROOF_PYTHON_LAUNCHER});
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  throw EnvironmentError("cannot run " + python + ": " + std::strerror(errno));
}

template <class Fault>
CatalogueEntry seeded_subject(Fault fault, std::string_view name, std::string_view summary) {
  return {"seeded:" + std::string(name), std::string(summary),
          [fault] { return seeded::load(fault); }, true};
}

}  // namespace
}  // namespace hookproof

int main(int argc, char** argv) {
  using namespace hookproof;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  Catalogue catalogue{.subjects = {{.name = "hookchain",
                                    .summary = "our registry, on real LibTorch modules",
                                    .load = load_hookchain,
                                    .spell = to_gtest}},
                      .usual = "hookchain",
                      .hand_over = [&] { hand_over_to_python(arguments); }};
  catalogue.subjects.push_back(
      seeded_subject(seeded::Fault::none, "none", "no fault, as a control"));
  catalogue.subjects.push_back(seeded_subject(seeded::Fault::none_in_lifecycle, "none-in-lifecycle",
                                              "no fault, with the lifecycle profile"));
  for (const auto& fault : seeded::faults()) {
    catalogue.subjects.push_back(seeded_subject(fault.fault, fault.name, fault.mistake));
  }
  for (const auto& fault : seeded::offload_faults()) {
    catalogue.subjects.push_back(seeded_subject(fault.fault, fault.name, fault.mistake));
  }
  return run_command(arguments, catalogue);
}
