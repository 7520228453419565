// campaign.json: all that a campaign's report needs, so that it can be written without the subject.
// It is a stored format. A field may be added with a default, and none may change its meaning.
#pragma once

#include <optional>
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
  /// Of the largest job, with its worker.
  std::size_t megabytes = 0;
};

struct ChainLink {
  std::string name;
  std::string flags;
  bool removed = false;
  /// The failure speaks of it.
  bool blamed = false;
};

/// A module's hooks at the failing line, newest first.
struct ChainPicture {
  std::string module;
  std::vector<ChainLink> links;
};

struct FindingRecord {
  /// In findings/.
  std::string file;
  std::string message;
  std::string replay;
  /// The whole text, from which a damaged file is made again. Older records have only `lines`.
  std::string program;
  std::vector<std::string> lines;
  /// An index into them.
  std::size_t failing_line = 0;
  std::vector<Row> rows;
  std::vector<ChainPicture> chains;
  bool flaky = false;
  /// It is in the group of the one before.
  bool follows = false;
};

struct Record {
  int format = 1;
  std::string subject;
  std::string device;
  /// Where the offloading profiles run, if not on `device`.
  std::string second_device;
  /// As --profile would name them.
  std::string profile;
  std::string tested;
  std::string feedback;
  std::size_t runs = 0;
  double cpu_seconds = 0;
  NamedCounts counts;
  std::vector<Sample> samples;
  std::vector<FindingRecord> findings;
  /// Files in findings/ that passed when the last run began.
  std::vector<std::string> cured;
  /// The sentences of the known bugs that the search went round.
  std::vector<std::string> known;
};

std::string to_text(const Record& record);
/// Throws UsageError, which names `path`.
Record record_from(const std::string& text, const std::string& path);

}  // namespace hookproof
