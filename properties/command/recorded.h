// What a saved finding records of the search that found it, so that it can be run again alone.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "properties/command/files.h"
#include "properties/report/report.h"

namespace hookproof {

/// The comment lines of a finding's file, after the sentence that says what is broken.
std::string notes_for(const Finding& finding, const Report& report, const std::string& device);

/// The files' paths by the subject that each records, or by an empty name if it records none.
std::map<std::string, std::vector<std::string>> by_recorded_subject(
    const std::vector<ProgramFile>& files);
/// Empty unless the file records that subject too. Throws UsageError for an unknown device.
std::optional<std::string> recorded_device(const ProgramFile& file, const std::string& subject);
bool was_saved_by_a_search(const Source& source);
bool was_found_with_no_known(const Source& source);
bool is_recorded_as_flaky(const Source& source);

/// A saved finding as its comments describe it, for when it has not been seen to fail here.
Finding recorded_finding(const Source& source);

}  // namespace hookproof
