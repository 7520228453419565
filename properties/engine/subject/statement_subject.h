// What a subject implements to perform statements. This is not public: only the subjects that come
// with hookproof perform statements.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "hookproof/adapter.h"
#include "model/program/rules.h"
#include "model/program/trace.h"

namespace hookproof {

/// The tensors that one line of a twin gave. Only the subject that made them can read them.
class Tensors {
 public:
  virtual ~Tensors() = default;
  [[nodiscard]] virtual std::size_t bytes() const = 0;
};

/// The network or the tensors of one program. It only translates each line for its library, and
/// reports what it saw. Any exception but PlannedError is a finding.
class StatementSubject {
 public:
  virtual ~StatementSubject() = default;
  /// Returns false if the library refused the line in the way that it documents.
  virtual bool perform(const Statement& statement, ModuleId module, Observations& observations) = 0;
  /// Returns the reason for the latest refusal.
  [[nodiscard]] virtual std::string refusal() const { return ""; }
  /// Destroys everything, and reports what is left behind.
  virtual void close(Observations& /*observations*/) {}

  /// A network's results are too large for observations, and may have a tolerance. This returns
  /// the latest line's, which must stay valid after close(). With `condenses`, a checksum may stand
  /// for a gradient or a weight.
  virtual std::shared_ptr<const Tensors> take_tensors(bool /*condenses*/) { return nullptr; }
  /// Returns condensed results as they were, taking each missing tensor from the latest line's.
  /// Returns null if that line has no tensor with one of the checksums.
  virtual std::shared_ptr<const Tensors> fill_in(std::shared_ptr<const Tensors> twin) {
    return twin;
  }
  /// Compares the latest line's tensors with a twin's. For each kind of observation in which they
  /// differ, it adds the first difference to both lists.
  virtual void compare(const Tensors& /*twin*/, Tolerance /*tolerance*/, Observations& /*expected*/,
                       Observations& /*actual*/) {}
};

/// For each rank: zero between lines, and otherwise one more than the collectives that it has
/// begun. After a hang, the lowest of those shows which rank the others are waiting for.
using RankProgress = std::array<std::atomic<std::uint64_t>, max_ranks>;

/// The processes that perform a network's program.
struct Ranks {
  std::size_t count = 1;
  /// Null for a twin, which is one process that sees each rank's inputs.
  RankProgress* progress = nullptr;
  /// Every rank gets the inputs of rank 0.
  bool share_inputs = false;
};

/// A Library that performs statements derives from this as well.
class StatementLibrary {
 public:
  virtual ~StatementLibrary() = default;
  [[nodiscard]] virtual Capabilities capabilities() const = 0;
  /// Measures those networks, in a fork, after which capabilities() has their facts. Each of their
  /// functions may take `seconds`. For a subject's only network it also checks the declaration, and
  /// throws EnvironmentError with what to change.
  virtual void examine(const Words& /*networks*/, const std::string& /*device*/,
                       double /*seconds*/) {}
  /// Does the start-up for one family, such as imports, that every worker would otherwise repeat.
  /// It runs before the workers are forked, so it must not touch a device.
  virtual void prepare(Family /*family*/) {}
  /// The engine calls only what capabilities() has declared.
  virtual std::unique_ptr<StatementSubject> build_for(Family /*family*/,
                                                      const std::vector<Module>& /*modules*/) {
    return nullptr;
  }
  /// A subject's only network has an empty name. `tree` is for a network that takes one.
  virtual std::unique_ptr<StatementSubject> build_network(const std::string& /*name*/,
                                                          const std::vector<Module>& /*tree*/,
                                                          Ranks /*ranks*/) {
    return nullptr;
  }
};

/// A library that has no probe hooks.
class StatementsOnly : public Library, public StatementLibrary {
 public:
  [[nodiscard]] Traits traits() const override { return {}; }
  std::unique_ptr<Subject> build(const std::vector<Layer>& /*layers*/) override { return nullptr; }
};

}  // namespace hookproof
