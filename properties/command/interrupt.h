#pragma once

namespace hookproof {

/// After this call, SIGINT or SIGTERM only sets interrupted(). A further signal kills the process,
/// unless it comes within a second: that is usually the first one again, sent to the process group.
void catch_interrupts();
bool interrupted();

}  // namespace hookproof
