// A profile says which operations a search generates. Each profile belongs to one family. A
// subject that has several networks divides them between `device`, `stock` and `training`.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "model/program/rules.h"

namespace hookproof {

enum class Profile : std::uint8_t {
  core,
  lifecycle,
  device,
  stock,
  autograd,
  compile,
  network,
  training
};

struct ProfileInfo {
  Profile profile;
  std::string_view name;
  Family family;
  /// In a search that has probe hooks too, one program in this many is of this profile. Costly
  /// programs come rarely, and no two profiles' turns fall on one index.
  std::size_t period = 1;
  /// For a family of statements: a subject has the profile if it knows this word.
  std::string_view needs_word{};
  /// Its programs move weights between devices, so by default they run on the virtual device.
  bool offloads = false;
  bool needs_accelerator = false;
  /// Its part of a time budget, beside those of the other profiles of statements.
  double share = 1;
};
inline constexpr auto profile_infos = std::to_array<ProfileInfo>({
    {Profile::core, "core", Family::hooks},
    {Profile::lifecycle, "lifecycle", Family::hooks},
    {.profile = Profile::device,
     .name = "device",
     .family = Family::network,
     .period = 16,
     .offloads = true,
     .needs_accelerator = true},
    {.profile = Profile::stock,
     .name = "stock",
     .family = Family::network,
     .period = 64,
     .offloads = true},
    {Profile::autograd, "autograd", Family::autograd, 8, "backward"},
    {Profile::compile, "compile", Family::compile, 2048, "compile"},
    {Profile::network, "network", Family::network},
    {.profile = Profile::training,
     .name = "training",
     .family = Family::network,
     .period = 32,
     .share = 1.0 / 3},
});
static_assert(is_in_order(profile_infos, &ProfileInfo::profile));

constexpr const ProfileInfo& info_of(Profile profile) {
  return profile_infos.at(static_cast<std::size_t>(profile));
}
constexpr std::string_view profile_name(Profile profile) { return info_of(profile).name; }
constexpr Family family_of(Profile profile) { return info_of(profile).family; }
inline constexpr auto profile_names = [] {
  std::array<std::string_view, profile_infos.size()> names;
  std::ranges::transform(profile_infos, names.begin(), &ProfileInfo::name);
  return names;
}();

/// Returns the profiles that the subject has on its device.
std::vector<Profile> profiles_for(const Rules& rules);
/// Returns the networks that the profile draws.
std::vector<const NetworkInfo*> networks_in(Profile profile, const Rules& rules);
/// Returns the first of the profiles that such a program belongs to. One for a network that no
/// profile draws belongs to any profile of networks.
std::optional<Profile> profile_of(const Program& program, std::span<const Profile> profiles,
                                  const Rules& rules);
/// Returns the profile of a search's `index`th program. The profiles of probe hooks take turns, and
/// the others come as their periods say.
Profile profile_at(std::size_t index, std::span<const Profile> profiles);

/// These return what the profiles generate for the subject, as indices into Action and syntaxes().
std::vector<std::size_t> actions_in(std::span<const Profile> profiles, const Rules& rules);
std::vector<std::size_t> syntaxes_in(std::span<const Profile> profiles, const Rules& rules);

bool supports(const Rules& rules, const Program& program);
/// Takes out the flags and operations that the subject lacks.
void restrict_to(const Rules& rules, Program& program);

}  // namespace hookproof
