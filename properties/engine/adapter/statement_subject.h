// What a subject needs for the families of lines other than the probe hooks'. It is not public:
// only the subjects that come with hookproof have rigs.
#pragma once

#include <memory>
#include <vector>

#include "model/program/program.h"
#include "model/program/trace.h"

namespace hookproof {

/// One program's network or tensors. It only translates, and says what it saw. Any exception but
/// PlannedError is a finding.
class StatementSubject {
 public:
  virtual ~StatementSubject() = default;
  /// False if the library refused the line, in the way that it documents.
  virtual bool perform(const Statement& statement, ModuleId module, Observations& observations) = 0;
  /// Destroys everything, and tells of what is left.
  virtual void close(Observations& /*observations*/) {}
};

/// A Library derives from this as well.
class StatementLibrary {
 public:
  virtual ~StatementLibrary() = default;
  [[nodiscard]] virtual Vocabulary vocabulary() const = 0;
  /// Start-up for one family that every worker would otherwise repeat. It must touch no device.
  virtual void prepare(Family /*family*/) {}
  virtual std::unique_ptr<StatementSubject> build_for(Family family, const std::vector<Module>& modules) = 0;
};

}  // namespace hookproof
