// All that it takes to check a registry written in C++. docs/adapters.md is the guide.
//
// An adapter only translates. It keeps no list of hooks of its own, or the adapter would be what
// gets tested.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hookproof/traits.h"

namespace hookproof {

/// An index into the layers that a Subject was built from.
using ModuleId = std::uint32_t;
using HookId = std::uint32_t;
/// A number that travels through each call, and that every callback and forward changes.
using Value = std::uint32_t;

/// The exception that a program makes a callback or a forward throw. Do not catch it.
struct PlannedError : std::runtime_error {
  PlannedError() : std::runtime_error("the program's own exception") {}
};

/// The machine lacks something. The message says what, and how to get it. The command exits 3.
struct EnvironmentError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace detail {
struct LayerData;
struct ProbeData;
}  // namespace detail

/// One module of a program. Keep a copy inside the module that stands for it, and nowhere that
/// outlives the Subject: a module has leaked if a copy is left.
class Layer {
 public:
  explicit Layer(std::shared_ptr<const detail::LayerData> data) : data_(std::move(data)) {}

  [[nodiscard]] ModuleId id() const;
  /// Returns `sequential`, or the kind of a leaf: `linear`, `conv2d`, `layernorm` or `attention`.
  [[nodiscard]] std::string_view kind() const;
  /// Returns the children in the order in which a call runs them. With the feature `sharing`, a
  /// module may be the child of several parents.
  [[nodiscard]] const std::vector<ModuleId>& children() const;
  /// With the feature `ties`, returns the leaves whose first weight this module must hold too. The
  /// module does not use those weights.
  [[nodiscard]] const std::vector<ModuleId>& ties() const;
  /// Differs between a module and its clone, so that they can be given different weights.
  [[nodiscard]] bool side() const;

  /// Call it from the module's own forward, and pass the result through the children.
  [[nodiscard]] Value forward(Value value, bool grad_enabled = false) const;

 private:
  friend class Probe;
  std::shared_ptr<const detail::LayerData> data_;
};

/// What the registry holds for a stateful hook in its present context. Empty if it has none.
struct State {
  std::string_view context{};
  /// A counter that is zero in a new state. The probe raises it on each use.
  std::uint32_t* uses = nullptr;
};

/// The insides of a hook. Keep a copy in a hook of the registry's own type, and pass on each
/// callback with the Layer of the module that the registry handed over. A callback that the probe
/// lacks does nothing. Any callback but reset and unwind may throw PlannedError.
class Probe {
 public:
  explicit Probe(std::shared_ptr<const detail::ProbeData> data) : data_(std::move(data)) {}

  [[nodiscard]] HookId id() const;
  /// Whether the hook has that flag, which is one from Feature::pre to Feature::nograd.
  [[nodiscard]] bool has(Feature flag) const;

  void attach(const Layer& layer) const;
  void detach(const Layer& layer) const;
  void reset(const Layer& layer) const;
  void unwind(const Layer& layer) const;

  /// These three return the value that the hook must pass on.
  [[nodiscard]] Value pre(const Layer& layer, Value argument, State state = {}) const;
  /// If this is called while an exception is leaving the module, it counts as unwind().
  [[nodiscard]] Value post(const Layer& layer, Value output, State state = {}) const;
  /// `inward` runs everything inside the hook. It may be called any number of times.
  [[nodiscard]] Value around(const Layer& layer, Value argument,
                             const std::function<Value(Value)>& inward, State state = {}) const;

 private:
  std::shared_ptr<const detail::ProbeData> data_;
};

struct CallResult {
  Value value = 0;
  /// Whether the tensor equals what the same layers give with no hooks.
  bool equals_twin = true;
};

/// One set of modules. Any exception but PlannedError is a finding. Each method that is not pure is
/// called only if the feature named above it is declared.
class Subject {
 public:
  using Body = std::function<void()>;
  virtual ~Subject() = default;

  /// Returns false if the registry refused the name in the way that it documents.
  virtual bool add(ModuleId module, const std::string& name, const Probe& probe) = 0;
  virtual void remove(ModuleId module, const std::string& name, bool recurse) = 0;
  virtual CallResult call(ModuleId module, Value input) = 0;

  /// For `state`.
  virtual void reset(ModuleId /*module*/, bool /*recurse*/) { missing("reset"); }
  virtual void context(ModuleId /*module*/, const std::optional<std::string>& /*name*/) {
    missing("context");
  }
  /// For `list`. Returns the hooks oldest first, or if the order is flat, in the order that they
  /// run.
  virtual std::vector<HookId> list(ModuleId /*module*/) { missing("list"); }
  /// For `find`.
  virtual std::optional<HookId> find(ModuleId /*module*/, const std::string& /*name*/) {
    missing("find");
  }
  /// For `context_scope` and `hook_scope`. Each runs `body` inside the registry's own kind of
  /// scope.
  virtual void in_context(ModuleId /*module*/, const std::string& /*name*/, const Body& /*body*/) {
    missing("in_context");
  }
  virtual bool with_hook(ModuleId /*module*/, const std::string& /*name*/, const Probe& /*probe*/,
                         const Body& /*body*/) {
    missing("with_hook");
  }
  /// For `reload`. Saves the weights and loads them again. Returns false if their names or values
  /// differ from those of the same layers without hooks.
  virtual bool reload(ModuleId /*module*/) { missing("reload"); }
  /// For `clone` and `pickle`. Copies the modules as a user would, and puts `layers` into the
  /// copies.
  virtual std::unique_ptr<Subject> clone(const std::vector<Layer>& /*layers*/, bool /*saved*/) {
    missing("clone");
  }
  /// For a Library that has second_traits(). Returns the other registry on the same modules.
  virtual Subject& second() { missing("second"); }

 private:
  [[noreturn]] static void missing(const char* method);
};

/// Package names and their versions.
using Versions = std::map<std::string, std::string>;

/// A registry's implementation, which makes a fresh Subject for each program.
class Library {
 public:
  virtual ~Library() = default;

  [[nodiscard]] virtual Traits traits() const = 0;
  virtual std::unique_ptr<Subject> build(const std::vector<Layer>& layers) = 0;

  [[nodiscard]] virtual Versions versions() const { return {}; }
  [[nodiscard]] virtual std::optional<Traits> second_traits() const { return std::nullopt; }
  /// Runs once in each worker process. Devices and thread pools do not survive a fork, so nothing
  /// may touch them before this. Throws EnvironmentError, by default for any device but `cpu`.
  virtual void start(const std::string& device);
  /// For the feature `grad`.
  virtual void set_grad(bool /*enabled*/) {}
  /// For runtimes that collect garbage, or that have to be told of a fork.
  virtual void collect() {}
  virtual pid_t fork();
};

/// Runs the hookproof command with this library as its one subject, and returns the exit status.
int run(int argc, const char* const* argv, const std::string& name,
        std::unique_ptr<Library> library);

}  // namespace hookproof
