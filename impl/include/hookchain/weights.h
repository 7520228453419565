// Hooks that move and convert weights. They are for inference, and compose in any order, with each
// other and with any other hook: one that skips a module, or an exception, leaves nothing behind.
// When the last of them is removed, each weight is back on its device and in its type, as the same
// tensor.
//
// A selected module answers for the parameters and buffers under it, apart from those under another
// module that is selected or already has that hook. A tied weight has one copy on each device, for
// as long as anyone uses it. Two registered tensors are tied if they are the same one, or the same
// view of the same memory. Changes to a weight are kept: in place, by load, or to a buffer by a
// module in training mode.
//
// Each function adds hooks under the name that it gives. If it throws, as for DuplicateName,
// nothing has changed. Calls of one model must not overlap in several threads.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <cstddef>

#include "hookchain/select.h"

namespace hookchain {

struct AlignOptions {
  /// The weights are on the device only while their module runs.
  bool offload = false;
};

/// `align`: runs each module on `device`, and moves its arguments there. The host keeps a copy of
/// the weights. A device with no index is the one that is current now.
Handle align_devices(const Selection& modules, c10::Device device, AlignOptions options = {});

struct GroupOptions {
  /// Members in each group, taken in the selection's order.
  std::size_t size = 1;
  /// While a group runs, copies the next one on a side stream, from pinned memory. The next is the
  /// one that followed it last time, so the first call learns the order and any call may change it.
  bool prefetch = false;
};

/// `offload`: keeps the weights on the host, and runs `root`'s module on `device`. The device holds
/// the groups that are running or half done, one more with `prefetch`, and throughout the call the
/// weights that belong to no member. Select blocks, as `select(*net, "blocks.*")`, or leaves, as
/// `select<torch::nn::Linear>(*net)`. Throws std::invalid_argument if the size is zero.
Handle offload_groups(Registry& root, const Selection& members, c10::Device device,
                      GroupOptions options = {});

struct CastOptions {
  /// The host keeps the exact values, for removal to bring back. Without them they stay rounded.
  bool keep_exact = true;
};

/// `cast`: stores each module's floating-point parameters as `storage`, and gives them their own
/// type back while it runs. Select every module that uses a tied weight. Throws
/// std::invalid_argument if `storage` is no floating type, or a weight is stored as another.
Handle cast_layers(const Selection& modules, c10::ScalarType storage, CastOptions options = {});

}  // namespace hookchain
