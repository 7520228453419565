#include "properties/engine/generate/profile.h"

#include <algorithm>
#include <utility>

namespace hookproof {
namespace {

/// If each add attaches the older hooks again, building a chain costs the square of its length.
constexpr std::size_t max_reattached_hooks = 72;

void restrict_spec(const Features& features, HookSpec& spec) {
  const bool had_callback = spec.has_callback();
  for (const Flag& flag : flags) spec.*flag.member &= features.has(flag.feature);
  if (!features.has(Feature::around)) spec.around = Around::none;
  for (const Point point : throwing_points) {
    const bool attachment = point == Point::attach || point == Point::detach;
    if (!spec.has(point) || !features.has(Feature::exceptions) ||
        (attachment && !features.has(Feature::attach)) ||
        (point == Point::detach && !features.has(Feature::failing_detach))) {
      spec.set_throw(point, false);
    }
  }
  if (!had_callback || spec.has_callback()) return;
  spec.include(features.has(Feature::post)  ? Point::post
               : features.has(Feature::pre) ? Point::pre
                                            : Point::around);
}

/// Returns false if the subject lacks the operation altogether.
bool restrict_operation(const Rules& rules, Operation& operation, std::string_view network = {}) {
  if (!rules.second) operation.set_second(false);
  const Features& features = rules.of(operation.second()).features;
  if (auto* add = operation.as<Add>()) restrict_spec(features, add->spec);
  if (auto* remove = operation.as<Remove>()) remove->recurse &= features.has(Feature::recurse);
  if (auto* reset = operation.as<Reset>()) reset->recurse &= features.has(Feature::recurse);
  if (auto* call = operation.as<Call>()) call->kwargs &= features.has(Feature::kwargs);
  if (auto* clone = operation.as<Clone>()) clone->saved &= features.has(Feature::pickle);
  for (Nested& nested : std::exchange(operation.nested, {})) {
    const Add* add = operation.as<Add>();
    if (add && !add->spec.has(nested.point)) continue;
    if (!restrict_operation(rules, nested.operation)) continue;
    operation.nested.push_back(std::move(nested));
    if (lacking(operation, rules)) operation.nested.pop_back();
  }
  return !lacking(operation, rules, network);
}

bool has_lifecycle(const Rules& rules) {
  for (auto i = static_cast<std::size_t>(Feature::exceptions); i < feature_names.size(); ++i) {
    if (rules.has(static_cast<Feature>(i))) return true;
  }
  return rules.has(Feature::kwargs);
}

bool applies(Profile profile, const Rules& rules) {
  const ProfileInfo& info = info_of(profile);
  if (info.family == Family::hooks)
    return profile == Profile::core ? has_probes(rules) : has_lifecycle(rules);
  if (info.family != Family::network) return rules.knows(info.needs_word);
  return !networks_in(profile, rules).empty() && (rules.accelerator || !info.needs_accelerator);
}

}  // namespace

std::vector<Profile> profiles_for(const Rules& rules) {
  std::vector<Profile> found;
  for (const ProfileInfo& info : profile_infos) {
    if (applies(info.profile, rules)) found.push_back(info.profile);
  }
  return found;
}

std::vector<const NetworkInfo*> networks_in(Profile profile, const Rules& rules) {
  std::vector<const NetworkInfo*> found;
  for (const NetworkInfo& network : rules.networks()) {
    if (network.profile == profile_name(profile)) found.push_back(&network);
  }
  return found;
}

std::optional<Profile> profile_of(const Program& program, std::span<const Profile> profiles,
                                  const Rules& rules) {
  const NetworkInfo* network = rules.network_of(program);
  const auto found = std::ranges::find_if(profiles, [&](Profile profile) {
    return program.family() == family_of(profile) &&
           (!network || network->profile.empty() || network->profile == profile_name(profile));
  });
  return found == profiles.end() ? std::nullopt : std::optional(*found);
}

Profile profile_at(std::size_t index, std::span<const Profile> profiles) {
  const auto plain =
      static_cast<std::size_t>(std::ranges::count(profiles, Family::hooks, family_of));
  if (plain == 0) return profiles[index % profiles.size()];
  for (const Profile profile : profiles.subspan(plain)) {
    if (index % info_of(profile).period == info_of(profile).period / 2) return profile;
  }
  // Each profile of statements gets one early turn, so that a short search runs them all.
  if (index % 2 == 1 && plain + index / 2 < profiles.size()) return profiles[plain + index / 2];
  return profiles[index % plain];
}

std::vector<std::size_t> actions_in(std::span<const Profile> profiles, const Rules& rules) {
  const auto has = [&](Profile profile) { return std::ranges::count(profiles, profile) > 0; };
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < action_infos.size(); ++i) {
    const bool drawn = has(Profile::lifecycle) || (has(Profile::core) && action_infos[i].is_core);
    if (drawn && !lacking({0, default_action(i)}, rules)) found.push_back(i);
  }
  return found;
}

std::vector<std::size_t> syntaxes_in(std::span<const Profile> profiles, const Rules& rules) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < syntaxes().size(); ++i) {
    const Syntax& syntax = syntaxes()[i];
    if (std::ranges::count(profiles, syntax.family, family_of) == 0 || !syntax.is_drawn) continue;
    const bool is_offered =
        syntax.family == Family::network
            ? std::ranges::any_of(rules.networks(), [&](auto& each) { return each.has(syntax); })
            : !lacking({0, Statement(syntax.keyword)}, rules);
    if (is_offered) found.push_back(i);
  }
  return found;
}

bool supports(const Rules& rules, const Program& program) {
  const auto& [modules, operations, earlier, network] = program;
  if (operations.empty() && (!has_probes(rules) || !network.empty())) return false;
  const auto runs = [&](const Program& other) { return supports(rules, other); };
  const auto builds = [&](const Module& module) { return !lacking(module, program, rules); };
  const auto performs = [&](const Operation& op) { return !lacking(op, rules, program.network); };
  return std::ranges::all_of(earlier, runs) && std::ranges::all_of(modules, builds) &&
         std::ranges::all_of(operations, performs);
}

void restrict_to(const Rules& rules, Program& program) {
  std::size_t reattached = 0;
  std::vector<Operation> drawn = std::exchange(program.operations, {});
  program.operations.reserve(drawn.size());
  for (Operation& operation : drawn) {
    if (!restrict_operation(rules, operation, program.network)) continue;
    const bool reattaches = operation.as<Add>() && rules.of(operation.second()).dialect.append ==
                                                       Dialect::Append::reattaches;
    if (reattaches && ++reattached > max_reattached_hooks) continue;
    program.operations.push_back(std::move(operation));
  }
}

}  // namespace hookproof
