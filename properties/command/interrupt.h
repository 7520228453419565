#pragma once

namespace hookproof {

/// From now on, the first SIGINT or SIGTERM only sets interrupted(). The second kills.
void catch_interrupts();
bool interrupted();

}  // namespace hookproof
