// The parts of a report that concern architectures: a row for each, and findings grouped across
// them.
#pragma once

#include <iosfwd>
#include <span>

#include "properties/report/report.h"

namespace hookproof {

/// Fills in the cells of the only architecture of a report that has a table. A whole table meets
/// the libraries' general causes on every architecture, and they count only with
/// `has_general_causes`.
void fill_in_cells(Report& report, bool has_general_causes);

/// These write and read what a sweep needs of such a report. The text is not a stored format. The
/// findings keep only the names of their files and of their causes, and `texts` has those files.
std::string result_text(const Report& report, const std::vector<std::string>& texts);
Report read_result(const std::string& text, std::vector<std::string>& texts);

/// Adds the results to the report, with the findings in groups: the new ones before the known ones,
/// and of each the silent ones first. An architecture may have several results.
void add_results(Report& report, std::vector<Report> results);

/// Returns the groups of findings on architectures.
std::vector<std::span<const FiledFinding>> groups_across(const Report& report);
/// Returns the architectures on which the cause of the finding with that index shows.
std::vector<std::string> architectures_of(const Report& report, std::size_t finding);
/// Returns the group's known cause, or else its lines, and how many architectures it affects.
std::string title_of(std::span<const FiledFinding> group);
/// Returns each toggle that any architecture has, in their usual order.
std::vector<std::string> features_of(const Report& report);

void print_groups_across(std::ostream& out, const Report& report);
/// Returns the summary's lines on the architectures, each with its label.
std::vector<std::pair<std::string, std::string>> describe_architectures(const Report& report);

}  // namespace hookproof
