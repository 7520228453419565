// Slow work that makes a race between real streams certain.
//
// The side streams begin each call late, so a computation that does not wait for a copy reads too
// early, and a host that does not wait writes too early. The computation then falls behind at each
// block, so a copy that does not wait for it overwrites memory that it still needs.
#pragma once

#include <c10/core/Device.h>

namespace hookproof {

/// Makes every stream that the device's pool can hand out wait for 20 ms.
void delay_side_streams(c10::Device device);
/// Keeps the current stream busy for 1 ms.
void delay_current_stream(c10::Device device);

}  // namespace hookproof
