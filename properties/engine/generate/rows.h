// The kinds of program in a NetworkPlan. Each function writes a row's lines, up to the point at
// which every program disables what is still on.
#pragma once

#include <vector>

#include "properties/engine/generate/plan.h"

namespace hookproof::rows {

using Row = NetworkPlan::Row;
using Write = decltype(Row::write);

void stacked(Writer& writer, const Row& row);
/// Then makes a call after each `disable`, newest first and oldest first. Together with the
/// reversed stack, that has each pair in both orders of enabling and of removal.
void stacked_and_taken_apart(Writer& writer, const Row& row);
/// Takes three steps with the whole stack on, and accumulates, clips and resumes on the way.
void trained_stack(Writer& writer, const Row& row);
void alone(Writer& writer, const Row& row);
void with_other_options(Writer& writer, const Row& row);
/// These two have no line that a sweep could do without.
void briefly(Writer& writer, const Row& row);
void briefly_with_options(Writer& writer, const Row& row);
/// Disables the second toggle first, and looks for leaks while both are on.
void nested_pair(Writer& writer, const Row& row);
/// Disables the first toggle first, which is the order that libraries get wrong more often.
void crossed_pair(Writer& writer, const Row& row);
/// Enables the second toggle in the middle of a step.
void trained_pair(Writer& writer, const Row& row);
/// Whether the network has a call with a gradient, and those toggles let it train.
bool can_train(const NetworkInfo& network, const std::vector<const ToggleInfo*>& toggles);
/// Whether that disturbance is a training loop.
bool trains(Write disturbance);
/// Returns those that apply to the toggle: with them, it meets each kind of line. They also take a
/// stack of toggles that are alike.
std::vector<Write> disturbances(const NetworkInfo& network, const ToggleInfo& toggle);

}  // namespace hookproof::rows
