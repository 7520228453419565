// The comments in which a finding's file records its search, so that it can be replayed alone.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "properties/command/files.h"
#include "properties/report/report.h"

namespace hookproof {

/// Returns the comment lines of a finding's file that follow the description of the failure.
std::string notes_for(const Finding& finding, const Report& report, const std::string& device);

/// Groups the paths by the subject that each file records. Files with none get the empty name.
std::map<std::string, std::vector<std::string>> by_recorded_subject(
    const std::vector<ProgramFile>& files);
/// Returns the file's device if it was found on `subject`. Throws UsageError for an unknown device.
std::optional<std::string> recorded_device(const ProgramFile& file, const std::string& subject);
bool was_found_with_no_known(const Source& source);
bool is_recorded_as_flaky(const Source& source);

/// Rebuilds a finding from its file's comments, for when the program has not failed here.
Finding recorded_finding(const Source& source);

}  // namespace hookproof
