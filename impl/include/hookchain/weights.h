// Hooks that move and convert weights. They can be combined in any order, with each other and with
// other hooks. A skipped module or an exception leaves no weight out of place. Once the last of
// them is removed, each weight is the same tensor, on its original device.
//
// Between calls, a module's parameters and buffers are the real ones, in their own type. Read,
// write, train, save, load, clone and convert them as with no hooks. A hook may keep them on
// another device, though, and moves them as to() would. docs/hookchain.md says what follows.
//
// A selected module's hook manages the parameters and buffers under that module, except those under
// another module that is selected or already has that hook. A tied weight has one copy on each
// device. Two registered tensors are tied if they view the same elements, in any arrangement.
//
// Each function's comment gives the name of the hooks that it adds. If a function throws, for
// example DuplicateName, nothing has changed. Several threads may call a model at once, but none
// may use a weight in another way while a call has swapped it for its copy.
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
  /// If false, the real weights are rounded too, once and for good. That saves no memory.
  bool keep_exact = true;
};

/// Adds `cast` hooks, which keep a copy of each floating-point parameter as `storage` and compute
/// with that, converted back. On an accelerator the real weights go to the host, which is what
/// saves memory. Select every module that uses a tied weight. Throws std::invalid_argument if
/// `storage` is not a floating type, or a weight has another storage type.
Handle cast_layers(const Selection& modules, c10::ScalarType storage, CastOptions options = {});

}  // namespace hookchain
