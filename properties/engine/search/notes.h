// The comments of a program file that hookproof reads, such as `# when: remove next:around`.
// docs/file-format.md lists them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/parse.h"
#include "properties/engine/run/runner.h"
#include "properties/engine/run/trigger.h"

namespace hookproof {

/// Returns the rest of each comment that begins with `KEY:`, in any case and with any spacing.
std::vector<std::string> find_notes(const Source& source, std::string_view key);
/// Returns the first of those.
std::optional<std::string> find_note(const Source& source, std::string_view key);

/// The parts of "Law `once` is broken: ...", with which a saved finding begins.
struct Sentence {
  Law law;
  std::string phrase;
};
/// Throws ParseError if the sentence names an unknown law.
std::optional<Sentence> find_sentence(const Source& source);

struct WrittenTrigger {
  Trigger trigger;
  Position position;
};
/// Reads the `when:` and `excuse:` comments. Throws ParseError.
std::vector<WrittenTrigger> find_triggers(const Source& source);

/// Describes how a program fails, for its `fails:` comment. The text holds nothing that depends on
/// the machine or on an exception's wording. Files store it, so its form must not change.
std::string signature_of(const Program& program, const Failure& failure);
/// How the signature of a hang, or of memory that grows without end, ends.
inline constexpr std::string_view hang_or_oom_suffix = ", ran away";

/// Whether a library is older than every release of it that a comment names, as in
/// `accelerate 1.16.0 with diffusers 0.35.2, 0.38.0`.
bool predates(const Versions& installed, const std::string& releases);
/// Whether the installed release is the one that a `fixed:` comment names, or a later one.
bool should_be_fixed(const Source& source, const Versions& installed);

}  // namespace hookproof
