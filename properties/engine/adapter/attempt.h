// How something that was asked of a subject ended.
#pragma once

#include <string>

#include "hookproof/adapter.h"
#include "model/program/trace.h"
#include "model/program/printable.h"

namespace hookproof {

/// `work` gives false if it was refused. With Outcome::threw, `cause` is set. EnvironmentError
/// passes.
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
