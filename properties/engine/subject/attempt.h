// Runs a subject's code, and turns the way in which it ends into an Outcome.
#pragma once

#include <string>

#include "hookproof/adapter.h"
#include "model/program/printable.h"
#include "model/program/trace.h"

namespace hookproof {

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
  } catch (...) {
    cause = "an exception of unknown type";
  }
  return Outcome::threw;
}

}  // namespace hookproof
