// Known bugs. Each is a program file whose comments say which law it breaks and when.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "model/parse.h"
#include "properties/engine/finding.h"
#include "properties/engine/trigger.h"

namespace hookproof {

/// Which of a subject's registries a file was written for, as if that were the only one.
enum class Role : std::uint8_t { first, second, both };

struct KnownBug {
  std::string file;
  Source source;
  std::optional<Law> law;
  /// With none, the bug is recognised by its program.
  std::vector<Trigger> triggers;
};

/// The parts of "Law `once` is broken: ...", with which a saved finding begins.
struct Sentence {
  std::string_view law;
  std::string_view phrase;
};
std::optional<Sentence> read_sentence(std::string_view comment);

/// Throws ParseError.
KnownBug read_known_bug(std::string file, Source source, Role role);

/// The bugs of a list that the subject has.
class KnownList {
 public:
  enum class Status : std::uint8_t { present, absent, changed, unsupported };
  struct Entry {
    KnownBug bug;
    Status status;
    /// How its program fails now.
    std::optional<Finding> finding;
  };

  KnownList() = default;
  /// Replays each bug, and has the worker watch for those that are present.
  KnownList(Worker& worker, std::vector<KnownBug> bugs);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Of the present bugs.
  [[nodiscard]] const std::vector<Trigger>& triggers() const { return triggers_; }
  /// The present bugs that have no trigger.
  [[nodiscard]] const std::vector<Finding>& by_pattern() const { return by_pattern_; }

  [[nodiscard]] Program steer(Program program, const Rules& rules) const;
  /// The bug behind a failure: one that the program meets, if it passes when steered round all.
  [[nodiscard]] const Entry* explain(Worker& worker, const Program& program,
                                     const Verdict& verdict) const;

 private:
  std::vector<Entry> entries_;
  std::vector<Trigger> triggers_;
  std::vector<Finding> by_pattern_;
};

}  // namespace hookproof
