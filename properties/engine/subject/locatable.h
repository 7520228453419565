// Finds where in a library's source a failure probably lies. This is not public.
#pragma once

#include <cstdint>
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

struct Ranking {
  /// The best comes first.
  std::vector<Suspect> suspects{};
  /// For a wrong result, such as `the output of layers.0.mlp (LlamaMLP)`. It may be empty.
  std::string first_difference{};
};

/// What a run records: the lines that it executes, or the first module in which a network differs
/// from its twin.
enum class Recording : std::uint8_t { nothing, lines, modules };

/// A Library that can record which lines of its source run derives from this as well.
class Locatable {
 public:
  virtual ~Locatable() = default;
  /// These two go round one program, in the worker.
  virtual void start_recording(Recording what) = 0;
  virtual std::string stop_recording() = 0;
  /// The first run is the finding's own, `modules` is its recording of those or empty, and
  /// `message` is that of its exception, or else the report's sentence. `earlier_folders` hold an
  /// earlier version of the library.
  [[nodiscard]] virtual Ranking rank(const std::vector<ExecutedLines>& runs,
                                     const std::string& modules, const std::string& message,
                                     const std::vector<std::string>& earlier_folders) const = 0;
};

}  // namespace hookproof
