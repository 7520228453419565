// What the engine needs of a registry. An implementation only translates: it never sees the
// reference and keeps no list of hooks, or the adapter would be what gets tested.
#pragma once

#include <unistd.h>

#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/dialect.h"
#include "model/program.h"
#include "properties/engine/probe.h"

namespace hookproof {

struct CallResult {
  Value value = 0;
  /// Whether the tensor equals what the same layers give with no hooks, on the same device.
  bool equals_twin = true;
};

/// One program's modules. Any exception that escapes is a finding.
class Subject {
 public:
  virtual ~Subject() = default;

  /// False if the registry refused the name, in the way that it documents.
  virtual bool add(ModuleId module, const std::string& name, const Probe& probe) = 0;
  virtual void remove(ModuleId module, const std::string& name, bool recurse) = 0;
  virtual void reset(ModuleId module, bool recurse) = 0;
  virtual void context(ModuleId module, const std::optional<std::string>& name) = 0;
  virtual CallResult call(ModuleId module, Value input) = 0;
  /// Oldest first.
  virtual std::vector<std::string> names(ModuleId module) = 0;
  virtual std::optional<HookId> find(ModuleId module, const std::string& name) = 0;
};

/// The machine lacks something. The message says what, and how to get it.
struct EnvironmentError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Package names and their versions.
using Versions = std::map<std::string, std::string>;

/// A loaded library, which makes a fresh Subject for each program.
class Library {
 public:
  virtual ~Library() = default;

  [[nodiscard]] virtual Versions versions() const = 0;
  [[nodiscard]] virtual Dialect dialect() const = 0;

  /// Runs once in each worker process. Devices and thread pools do not survive a fork, so nothing
  /// may touch them before this. Throws EnvironmentError.
  virtual void start() {}
  virtual std::unique_ptr<Subject> build(const std::vector<Module>& modules,
                                         const std::shared_ptr<Recorder>& recorder) = 0;

  /// For libraries whose runtime has to be told of a fork.
  virtual pid_t fork() { return ::fork(); }
};

}  // namespace hookproof
