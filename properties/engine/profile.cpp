#include "properties/engine/profile.h"

#include <algorithm>
#include <utility>

namespace hookproof {
namespace {

/// Where each add attaches the older hooks again, a chain costs the square of its length.
constexpr std::size_t most_reattached_hooks = 72;

template <std::size_t... Index>
std::array<Action, sizeof...(Index)> plain_actions(std::index_sequence<Index...>) {
  return {Action(std::in_place_index<Index>)...};
}

void restrict_shape(const Features& features, Shape& shape) {
  const bool had_callback = shape.has_callback();
  for (const Flag& flag : flags) shape.*flag.member &= features.has(flag.feature);
  if (!features.has(Feature::around)) shape.around = Around::none;
  for (const Point point : throwing_points) {
    const bool attachment = point == Point::attach || point == Point::detach;
    if (!shape.has(point) || !features.has(Feature::exceptions) ||
        (attachment && !features.has(Feature::attach)) ||
        (point == Point::detach && !features.has(Feature::failing_detach))) {
      shape.set_throw(point, false);
    }
  }
  if (!had_callback || shape.has_callback()) return;
  shape.include(features.has(Feature::post)  ? Point::post
                : features.has(Feature::pre) ? Point::pre
                                             : Point::around);
}

/// False if nothing is left of it.
bool restrict_operation(const Rules& rules, Operation& operation) {
  if (!rules.second) operation.set_second(false);
  const Features& features = rules.of(operation.second()).features;
  if (auto* add = operation.as<Add>()) restrict_shape(features, add->shape);
  if (auto* remove = operation.as<Remove>()) remove->recurse &= features.has(Feature::recurse);
  if (auto* reset = operation.as<Reset>()) reset->recurse &= features.has(Feature::recurse);
  if (auto* call = operation.as<Call>()) call->kwargs &= features.has(Feature::kwargs);
  if (auto* clone = operation.as<Clone>()) clone->saved &= features.has(Feature::pickle);
  for (Nested& nested : std::exchange(operation.nested, {})) {
    const Add* add = operation.as<Add>();
    if (add && !add->shape.has(nested.point)) continue;
    if (!restrict_operation(rules, nested.operation)) continue;
    operation.nested.push_back(std::move(nested));
    if (lacking(operation, rules)) operation.nested.pop_back();
  }
  return !lacking(operation, rules);
}

}  // namespace

bool has_lifecycle(const Rules& rules) {
  for (auto i = static_cast<std::size_t>(Feature::exceptions); i < feature_names.size(); ++i) {
    if (rules.has(static_cast<Feature>(i))) return true;
  }
  return rules.has(Feature::kwargs);
}

std::vector<std::size_t> actions_in(Profile profile, const Rules& rules) {
  std::vector<std::size_t> found;
  for (const Action& action : plain_actions(std::make_index_sequence<action_names.size()>())) {
    if (profile == Profile::core && action.index() >= core_actions) break;
    if (!lacking({0, action}, rules)) found.push_back(action.index());
  }
  return found;
}

bool supports(const Rules& rules, const Program& program) {
  const auto shares = [](const Module& module) { return module.shares.has_value(); };
  return (rules.has(Feature::sharing) ||
          std::none_of(program.modules.begin(), program.modules.end(), shares)) &&
         std::none_of(program.operations.begin(), program.operations.end(),
                      [&](const Operation& op) { return lacking(op, rules).has_value(); });
}

void restrict_to(const Rules& rules, Program& program) {
  std::size_t reattached = 0;
  for (Operation& operation : std::exchange(program.operations, {})) {
    if (!restrict_operation(rules, operation)) continue;
    const bool reattaches = operation.as<Add>() && rules.of(operation.second()).dialect.append ==
                                                       Dialect::Append::reattaches;
    if (reattaches && ++reattached > most_reattached_hooks) continue;
    program.operations.push_back(std::move(operation));
  }
}

}  // namespace hookproof
