// Known bugs. An entry stands for one cause, and has one or more witnesses: program files whose
// comments say how they fail and when the bug begins. docs/known-bugs.md is the manual.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "properties/engine/search/finding.h"
#include "properties/engine/search/notes.h"
#include "properties/engine/worker/workers.h"

namespace hookproof {

/// Which of a subject's registries a known bug's file is about. A file for one registry is written
/// as if that were the only one.
enum class Role : std::uint8_t { first, second, both };

/// What a replay says of a witness, or of a whole entry.
enum class WitnessStatus : std::uint8_t {
  present,  ///< It fails as it is recorded to.
  absent,
  changed,  ///< A witness fails in a new way, or some of an entry's witnesses pass.
  unsupported
};

struct Witness {
  std::string file;
  Source source;
  /// The text of its `cause:` comment, or else its file's path.
  std::string cause;
  std::optional<Law> law;
  std::vector<WrittenTrigger> triggers;

  WitnessStatus status = WitnessStatus::unsupported;
  /// The installed release is recorded to have fixed the bug, so the witness is expected to pass.
  bool is_fixed = false;
  /// It is recorded for a later release or another device, where it may fail in another way.
  bool is_elsewhere = false;
  /// How its program fails now.
  std::optional<Finding> finding{};
};

/// A program that is recorded to hang need not be waited for in full again.
Worker::Wait wait_for(const Source& source);

/// Throws ParseError.
Witness read_witness(std::string file, Source source, Role role);

/// Sets the witness's status from how its program has just ended on that device.
void note_replay(Witness& witness, const std::optional<Failure>& failure, const std::string& device,
                 const Versions& installed);

/// A witness that contradicts its entry. The message begins with the file and the position.
struct BadWitness : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The bugs of a list that the subject has.
class KnownList {
 public:
  struct Entry {
    /// The witness that the cause is named after comes first.
    std::vector<Witness> witnesses;
    WitnessStatus status = WitnessStatus::unsupported;

    /// Returns the first witness that is present, or else the first of all.
    [[nodiscard]] const Witness& main() const;
    /// Whether the program meets one of its triggers, or if it has none, contains a witness.
    [[nodiscard]] bool is_met_by(const Program& program, const Rules& rules) const;
    /// Returns false if one of its programs has no hook at all.
    [[nodiscard]] bool needs_hook() const;
  };

  KnownList() = default;
  /// Replays each witness, and has the workers watch for the entries that are present. Throws
  /// BadWitness, and what Worker::run() throws.
  KnownList(Workers& workers, std::vector<Witness> witnesses, const Versions& installed = {});

  /// Sorts witnesses that the caller has replayed, and given to note_replay(), into their entries.
  static std::vector<Entry> entries_of(std::vector<Witness> replayed);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Returns the triggers of the entries that are present.
  [[nodiscard]] const std::vector<Trigger>& triggers() const { return triggers_; }
  /// Returns the triggers of the witnesses that say `applies: any network` and cannot run on this
  /// subject. Their bugs are taken to be there until a release is recorded to have fixed them.
  [[nodiscard]] const std::vector<Trigger>& assumed() const { return assumed_; }
  /// Returns the present witnesses with no trigger. A search avoids programs that contain them.
  [[nodiscard]] const std::vector<Finding>& by_pattern() const { return by_pattern_; }

  [[nodiscard]] Program avoid_known_bugs(Program program, const Rules& rules) const;
  /// Returns the entry that explains a failure of a run without triggers, or null. An entry
  /// explains it if the program meets the entry, and passes once all known bugs are avoided. If the
  /// program fails even with the excuses applied, `failure` is replaced by that failure.
  [[nodiscard]] const Entry* explain(Worker& worker, const Program& program,
                                     Failure& failure) const;
  /// Returns the present entry that has this very program as a witness, or null.
  [[nodiscard]] const Entry* entry_with(const Program& program) const;

 private:
  void activate(std::size_t index);
  void assume(const Entry& entry, const Versions& installed);

  std::vector<Entry> entries_;
  std::vector<Trigger> triggers_;
  std::vector<Trigger> assumed_;
  std::vector<Finding> by_pattern_;
};

}  // namespace hookproof
