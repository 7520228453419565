// Hooks that move and convert weights. They can be combined in any order, with each
// other and with other hooks. A skipped module or an exception leaves no weight out of place. Once
// the last of them is removed, each weight is the same tensor, with its original device and type.
//
// A selected module's hook manages the parameters and buffers under that module, except those under
// another module that is selected or already has that hook. A tied weight has one copy on each
// device, for as long as any module uses it. Two registered tensors are tied if they are the same
// tensor, or the same view of the same memory.
//
// save(), load(), to() and clone() work on the weights as they would be with no hooks. Changes to a
// weight are kept, whether they are made in place, through data(), through a view that its module
// has returned, or by a forward. A model can be trained: the backward pass fetches each weight
// again, and leaves its gradient where the weight is between calls.
//
// Each function's comment gives the name of the hooks that it adds. If a function throws, for
// example DuplicateName, nothing has changed. Do not call one model from several threads at once.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <cstddef>

#include "hookchain/select.h"

namespace hookchain {

struct AlignOptions {
  /// The weights are on the device only while their module runs, and otherwise in pinned memory.
  bool offload = false;
};

/// Adds `align` hooks, which run each module on `device` and move its arguments there. A device
/// with no index means the current device of that type.
Handle align_devices(const Selection& modules, c10::Device device, AlignOptions options = {});

struct GroupOptions {
  /// The number of modules in each group. They are grouped in the selection's order.
  std::size_t size = 1;
  /// While a group runs, copies the next group on a side stream. It predicts the
  /// next group from the previous call, so the first call only learns the order, which may change.
  bool prefetch = false;
};

/// Adds `offload` hooks, which keep the weights in pinned memory and run `root`'s module on
/// `device`. The device holds the groups that are running or partly run, and one more with
/// `prefetch`. It holds the weights that belong to no member for the whole call. The members can be
/// blocks, as in `select(*net, "blocks.*")`, or leaves, as in `select<torch::nn::Linear>(*net)`.
/// Throws std::invalid_argument if the group size is zero.
Handle offload_groups(Registry& root, const Selection& members, c10::Device device,
                      GroupOptions options = {});

struct CastOptions {
  /// Keeps the exact values on the host for removal to restore. If false, they stay rounded.
  bool keep_exact = true;
};

/// Adds `cast` hooks, which store each module's floating-point parameters as `storage` and convert
/// them back while it runs. While a parameter has a gradient it is stored exactly, so that an
/// optimizer can update it. Any other write between calls is rounded to `storage`. Select every
/// module that uses a tied weight. Throws std::invalid_argument if `storage` is not a floating
/// type, or a weight has another storage type.
Handle cast_layers(const Selection& modules, c10::ScalarType storage, CastOptions options = {});

}  // namespace hookchain
