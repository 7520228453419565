#pragma once

#include <string>
#include <vector>

#include "fuzz/folder/folder.h"
#include "fuzz/folder/record.h"
#include "properties/report/report.h"

namespace hookproof {

/// Writes the folder's report.html, which has no script and loads nothing, and returns its path.
/// Throws EnvironmentError.
std::string write_page(const Folder& folder, const Record& record);

/// Returns the same kind of page for a check.
std::string page_for(const Report& report);
/// Writes that as the report.html of a campaign on many architectures, and returns its path.
std::string write_page(const Folder& folder, const Report& report);

/// These two print parts of that page: a finding, and the table of architectures with their groups.
void print_finding(std::ostream& out, const FindingRecord& finding);
void print_architectures(std::ostream& out, const Report& report);

/// Converts a saved finding to the record that the campaign's report shows.
FindingRecord picture_of(const FiledFinding& filed, const Report& report);
/// Does that for each of the report's new findings.
std::vector<FindingRecord> pictures_of(const Report& report);

}  // namespace hookproof
