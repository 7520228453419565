// One mistake in a registry can give many findings. None is dropped, since two that look alike may
// yet have two causes, but those that seem to belong together are shown together.
#pragma once

#include <vector>

#include "properties/engine/search/finding.h"

namespace hookproof {

/// Each group begins with its smallest finding. Each of the others contains that one, or fails
/// just as it does. The groups are in order of law.
std::vector<std::vector<Finding>> group_findings(std::vector<Finding> findings);

}  // namespace hookproof
