// What a subject implements to perform statements. This is not public: only the subjects that come
// with hookproof perform statements.
#pragma once

#include <memory>
#include <vector>

#include "hookproof/adapter.h"
#include "model/program/rules.h"
#include "model/program/trace.h"

namespace hookproof {

/// The network or the tensors of one program. It only translates each line for its library, and
/// reports what it saw. Any exception but PlannedError is a finding.
class StatementSubject {
 public:
  virtual ~StatementSubject() = default;
  /// Returns false if the library refused the line in the way that it documents.
  virtual bool perform(const Statement& statement, ModuleId module, Observations& observations) = 0;
  /// Destroys everything, and reports what is left behind.
  virtual void close(Observations& /*observations*/) {}
};

/// A Library that performs statements derives from this as well.
class StatementLibrary {
 public:
  virtual ~StatementLibrary() = default;
  [[nodiscard]] virtual Capabilities capabilities() const = 0;
  /// Does the start-up for one family, such as imports, that every worker would otherwise repeat.
  /// It runs before the workers are forked, so it must not touch a device.
  virtual void prepare(Family /*family*/) {}
  virtual std::unique_ptr<StatementSubject> build_for(Family family,
                                                      const std::vector<Module>& modules) = 0;
};

/// A library that has no probe hooks.
class StatementsOnly : public Library, public StatementLibrary {
 public:
  [[nodiscard]] Traits traits() const override { return {}; }
  std::unique_ptr<Subject> build(const std::vector<Layer>& /*layers*/) override { return nullptr; }
};

}  // namespace hookproof
