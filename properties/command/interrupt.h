#pragma once

#include <string_view>

namespace hookproof {

/// From now on, SIGINT or SIGTERM only sets interrupted(). Another, a second or more after the
/// first, kills the process. One that comes sooner is usually the same one, sent to its group.
void catch_interrupts();
bool interrupted();

inline constexpr std::string_view unfinished = "interrupted before the budget was used";

}  // namespace hookproof
