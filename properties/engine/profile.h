// Which operations a search draws, on a subject with given rules.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "model/rules.h"

namespace hookproof {

/// `all` takes the others in turn.
enum class Profile : std::uint8_t { core, lifecycle, all };
inline constexpr std::array<std::string_view, 3> profile_names{"core", "lifecycle", "all"};

/// Whether the subject declares anything beyond the core profile.
bool has_lifecycle(const Rules& rules);
/// Indices into action_names.
std::vector<std::size_t> actions_in(Profile profile, const Rules& rules);

bool supports(const Rules& rules, const Program& program);
/// Takes out the flags and operations that the subject lacks.
void restrict_to(const Rules& rules, Program& program);

}  // namespace hookproof
