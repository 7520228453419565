// campaign.json: all that a campaign's report needs, so that it can be written without the subject.
// It is a stored format. A field may be added with a default, and none may change its meaning.
#pragma once

#include <string>
#include <vector>

#include "properties/engine/run/search_stats.h"
#include "properties/report/side_by_side.h"

namespace hookproof {

/// Counts since the campaign's first run.
struct Sample {
  double seconds = 0;
  std::size_t programs = 0;
  std::size_t operations = 0;
  std::size_t situation_marks = 0;
  std::size_t code_marks = 0;
  /// The memory of the largest job, including its workers.
  std::size_t megabytes = 0;
};

struct ChainLink {
  std::string name;
  std::string flags;
  bool removed = false;
  /// The failure's expected or actual event belongs to this hook.
  bool blamed = false;
};

/// A module's hooks at the failing line, newest first.
struct ChainPicture {
  std::string module;
  std::vector<ChainLink> links;
};

struct FindingRecord {
  /// The file's name in findings/.
  std::string file;
  std::string message;
  std::string replay;
  /// The program's text, which is used to restore a damaged file. Older records have only `lines`.
  std::string program;
  std::vector<std::string> lines;
  /// An index into `lines`.
  std::size_t failing_line = 0;
  std::vector<Row> rows;
  std::vector<ChainPicture> chains;
  /// What describe_upstream() says of it.
  std::vector<std::string> upstream;
  bool flaky = false;
  /// This finding is in the same group as the previous one.
  bool follows = false;
  std::vector<std::string> suspects;
  /// What an earlier version did with the program.
  std::string before;
  std::string first_difference;
  std::string script;
};

struct Record {
  /// Version 1 numbered the toggles in `counts`. upgrade() names them.
  int format = 2;
  std::string subject;
  std::string device;
  /// Where the offloading profiles run, if not on `device`.
  std::string second_device;
  /// The profiles, written as the value of --profile.
  std::string profile;
  std::string tested;
  std::string feedback;
  std::size_t runs = 0;
  double cpu_seconds = 0;
  NamedCounts counts;
  std::vector<Sample> samples;
  std::vector<FindingRecord> findings;
  /// Files in findings/ that passed, or failed as a known bug, when the last run began.
  std::vector<std::string> cured;
  /// A one-sentence description of each known bug that the search avoided.
  std::vector<std::string> known;
  std::vector<std::string> not_exercised;
  /// The share of the model's code that the last run covered, and then each branch that never ran.
  std::vector<std::string> coverage;
  /// The versions and the digest of the libraries in the last run, and before they last changed.
  std::string libraries;
  std::string earlier_libraries;
  /// The `libraries` with which a run has last completed the survey of a network's switches.
  std::string surveyed;
  /// The new signals of code in each second of the last run's second half.
  double growth = 0;

  /// The rest is for a campaign on many architectures, each of which has a campaign of its own in
  /// the folder `architectures`. Their results hold for as long as `sweep_key` stays the same.
  std::vector<std::string> members;
  std::string sweep_key;
  bool training = false;
};

std::string to_text(const Record& record);
/// Parses a record. Throws UsageError, with `path` in the message.
Record record_from(const std::string& text, const std::string& path);
/// Version 1 counted a toggle under its position among all of the subject's toggles, as in
/// `toggles/17`. This gives each its name. `rules` are those of the record's subject.
void upgrade(Record& record, const Rules& rules);

}  // namespace hookproof
