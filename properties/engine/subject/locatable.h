// Finds where in a library's source a failure probably lies. This is not public.
#pragma once

#include <string>
#include <vector>

namespace hookproof {

/// A function that may be at fault, and its most suspicious line.
struct Suspect {
  std::string function;
  std::string file;
  std::size_t line = 0;
};

/// What one program executed.
struct ExecutedLines {
  /// The text that Locatable::stop_recording() gave.
  std::string lines;
  bool fails = false;
  /// How much its outcome says about the finding. It is 1 for a usual neighbour.
  double weight = 1;
};

/// A Library that can record which lines of its source run derives from this as well.
class Locatable {
 public:
  virtual ~Locatable() = default;
  /// These two go round one program, in the worker.
  virtual void start_recording() = 0;
  virtual std::string stop_recording() = 0;
  /// Returns the best suspect first. The first run is the finding's own, and `message` is that of
  /// its exception, or else the report's sentence. `earlier_folders` hold an earlier version of the
  /// library.
  [[nodiscard]] virtual std::vector<Suspect> rank(
      const std::vector<ExecutedLines>& runs, const std::string& message,
      const std::vector<std::string>& earlier_folders) const = 0;
};

}  // namespace hookproof
