// What a command prints. Golden files in report/golden pin the text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "model/parse.h"
#include "properties/engine/finding.h"

namespace hookproof {

/// A finding and the file that holds it.
struct FiledFinding {
  Finding finding;
  /// The finding's program, with the lines it has in the file.
  Source source;
  /// Empty if it could not be saved.
  std::optional<std::string> file;
};

struct Report {
  /// How the user starts hookproof, for the replay command.
  std::string command;
  std::string subject;
  Versions versions;
  std::string device;
  /// Only a search has one.
  std::optional<std::uint64_t> seed{};
  std::size_t programs = 0;
  Coverage coverage{};
  double cpu_seconds = 0;
  std::vector<FiledFinding> findings{};
};

/// `diffusers 0.43.0, torch 2.14.1`, or the subject's name if it has no versions.
std::string describe_versions(const Report& report);

/// `report` holds the findings that were printed before this one.
void print_finding(std::ostream& out, const Report& report, const FiledFinding& filed);
/// The verdict, and for a search what it covered.
void print_summary(std::ostream& out, const Report& report);
/// Each operation with its events, as far as the subject agreed with the reference.
void print_trace(std::ostream& out, const Source& source, Dialect dialect, const Verdict& verdict);
void print_json(std::ostream& out, const Report& report);

}  // namespace hookproof
