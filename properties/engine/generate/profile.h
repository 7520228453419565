// Which operations a search draws, on a subject with given rules.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "model/program/rules.h"

namespace hookproof {

enum class Profile : std::uint8_t { core, lifecycle, device, stock, autograd, compile };
inline constexpr std::array<std::string_view, 6> profile_names{"core",  "lifecycle", "device",
                                                               "stock", "autograd",  "compile"};
constexpr std::string_view profile_name(Profile profile) {
  return profile_names[static_cast<std::size_t>(profile)];
}
Family family_of(Profile profile);

/// Those that the subject has something for, on its device.
std::vector<Profile> profiles_for(const Rules& rules);
/// Beside the probe hooks' profiles, one program in this many is of `profile`.
std::size_t period_of(Profile profile);
/// The profile of a search's `index`th program. Beside core and lifecycle, which take turns, the
/// others come the more rarely the more their programs cost.
Profile profile_at(std::size_t index, std::span<const Profile> profiles);

/// Indices into operation_keywords, and into forms().
std::vector<std::size_t> actions_in(std::span<const Profile> profiles, const Rules& rules);
std::vector<std::size_t> syntaxes_in(std::span<const Profile> profiles, const Rules& rules);

bool supports(const Rules& rules, const Program& program);
/// Takes out the flags and operations that the subject lacks.
void restrict_to(const Rules& rules, Program& program);

}  // namespace hookproof
