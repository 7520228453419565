// Runs a subject's code, and turns the way in which it ends into an Outcome.
#pragma once

#include <string>

#include "hookproof/adapter.h"
#include "model/program/printable.h"
#include "model/program/trace.h"

namespace hookproof {

/// Returns what the virtual device lacks, if that is what an exception's message says.
inline std::string gap_in(const std::string& message) {
  const std::string ours = "the virtual device lacks";
  if (const auto at = message.find(ours); at != std::string::npos)
    return message.substr(at, message.find('\n', at) - at);
  // torch says it in its own words for a part of a backend that the device has not registered.
  const std::string first = message.substr(0, message.find('\n'));
  const bool is_torchs = first.find("npu' backend") != std::string::npos ||
                         first.find("PrivateUse1") != std::string::npos;
  return is_torchs ? ours + " something: " + first.substr(0, first.find(". ")) : "";
}

/// An exception of a subject that knows where it was raised. `origin` is for Step::origin.
struct Raised : std::runtime_error {
  Raised(const std::string& message, std::string where)
      : std::runtime_error(message), origin(std::move(where)) {}
  std::string origin;
};

/// `work` returns false if the library refused it. With Outcome::threw, `cause` is set to the
/// exception's message, and `origin` to that of a Raised. An EnvironmentError is not caught.
template <class Work>
Outcome attempt(const Work& work, std::string& cause, std::string* origin = nullptr) {
  try {
    return work() ? Outcome::done : Outcome::refused;
  } catch (const PlannedError&) {
    return Outcome::failed;
  } catch (const EnvironmentError&) {
    throw;
  } catch (const std::exception& error) {
    cause = printable(error.what());
    if (const auto* raised = dynamic_cast<const Raised*>(&error); raised && origin)
      *origin = raised->origin;
    if (const std::string gap = gap_in(cause); !gap.empty()) {
      throw EnvironmentError(gap +
                             ". That is a limit of hookproof, and no fault of the subject. Use "
                             "--device cuda, or --device cpu to check the rest");
    }
  } catch (...) {
    cause = "an exception of unknown type";
  }
  return Outcome::threw;
}

}  // namespace hookproof
