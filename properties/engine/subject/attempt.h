// Runs a subject's code, and turns the way in which it ends into an Outcome.
#pragma once

#include <string>

#include "hookproof/adapter.h"
#include "model/program/printable.h"
#include "model/program/trace.h"

namespace hookproof {

/// How each message of the virtual device begins that says what it cannot do.
inline constexpr std::string_view virtual_device_lacks = "the virtual device lacks";

/// `work` returns false if the library refused it. With Outcome::threw, `cause` is set to the
/// exception's message. An EnvironmentError is not caught.
template <class Work>
Outcome attempt(const Work& work, std::string& cause) {
  try {
    return work() ? Outcome::done : Outcome::refused;
  } catch (const PlannedError&) {
    return Outcome::failed;
  } catch (const EnvironmentError&) {
    throw;
  } catch (const std::exception& error) {
    cause = printable(error.what());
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
