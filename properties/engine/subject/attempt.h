// Runs a subject's code, and turns the way in which it ends into an Outcome.
#pragma once

#include <string>

#include "hookproof/adapter.h"
#include "model/program/printable.h"
#include "model/program/trace.h"

namespace hookproof {

/// How each message of the virtual device begins that says what it cannot do.
inline constexpr std::string_view virtual_device_lacks = "the virtual device lacks";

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
    if (const auto at = cause.find(virtual_device_lacks); at != std::string::npos) {
      throw EnvironmentError(cause.substr(at, cause.find('\n', at) - at) +
                             ". That is a limit of hookproof, and no fault of the subject. Use "
                             "--device cuda, or --device cpu to check the rest");
    }
  } catch (...) {
    cause = "an exception of unknown type";
  }
  return Outcome::threw;
}

}  // namespace hookproof
