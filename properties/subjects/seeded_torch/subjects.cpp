#include "properties/subjects/seeded_torch/subjects.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <map>

#include "hookchain/lambda.h"
#include "properties/subjects/hookchain/gradient.h"
#include "properties/subjects/hookchain/networks.h"

namespace hookproof {
namespace {

enum class OffloadFault : std::uint8_t {
  none,
  no_wait,
  wrong_stream,
  early_free,
  double_release,
  view_outlives_copy,
  host_runs_ahead
};

using torch::Tensor;

/// An offloader that copies a module's weights to the device on a side stream when it is called.
class Copier {
 public:
  Copier(OffloadFault fault, c10::Device device)
      : fault_(fault),
        device_(device),
        backend_(device.type()),
        side_(backend_.getNewStream(device)) {}

  void around(hookchain::Call& call, const hookchain::Inner& inner) {
    const auto weights = call.module().parameters(false);
    call.arg() = call.arg().to(device_);
    for (const Tensor& weight : weights) load(weight);
    const auto afterwards = c10::make_scope_exit([&] {
      for (const Tensor& weight : weights) release(weight);
    });
    inner();
  }

 private:
  struct Loaded {
    Tensor host;
    int users = 0;
    std::optional<c10::Event> copied;
  };

  void load(const Tensor& weight) {
    Loaded& loaded = loaded_[weight.unsafeGetTensorImpl()];
    if (loaded.users++ > 0) return;
    loaded.host = weight.is_cpu() ? weight.variable_data().pin_memory() : weight.variable_data();
    const c10::Stream compute = backend_.getStream(device_);
    const c10::StreamGuard on_side(side_);
    weight.set_data(loaded.host.to(device_, true));
    c10::Event& copied = loaded.copied.emplace(device_.type());
    copied.record(side_);
    if (fault_ != OffloadFault::no_wait) {
      copied.block(fault_ == OffloadFault::wrong_stream ? backend_.getStream(device_) : compute);
    }
    if (fault_ != OffloadFault::early_free && fault_ != OffloadFault::view_outlives_copy) {
      backend_.recordDataPtrOnStream(weight.storage().data_ptr(), compute);
    }
  }

  void release(const Tensor& weight) {
    Loaded& loaded = loaded_[weight.unsafeGetTensorImpl()];
    loaded.users = fault_ == OffloadFault::double_release ? 0 : loaded.users - 1;
    if (loaded.users > 0) return;
    if (fault_ == OffloadFault::view_outlives_copy) {
      // This covers what the module itself has read, but not a view that it has returned.
      c10::Event read(device_.type());
      read.record(backend_.getStream(device_));
      read.block(side_);
    }
    if (loaded.copied && fault_ != OffloadFault::host_runs_ahead) loaded.copied->synchronize();
    weight.set_data(loaded.host);
  }

  OffloadFault fault_;
  c10::Device device_;
  c10::impl::VirtualGuardImpl backend_;
  c10::Stream side_;
  std::map<const c10::TensorImpl*, Loaded> loaded_;
};

std::unique_ptr<Library> load_offloader(OffloadFault fault) {
  const Offloader offloader = [fault](const hookchain::Selection& modules, c10::Device device) {
    const auto copier = std::make_shared<Copier>(fault, device);
    const auto copy = [copier](auto& call, const auto& inner) { copier->around(call, inner); };
    return modules.add("offload", hookchain::around(copy));
  };
  const auto add = [=](Model& model, c10::Device device) {
    return offloader(all_parts(model), device);
  };
  const Toggles toggles{{"offload", hooking(add, {.moves = true, .trains = false})}};
  const Network<Model> tower{.build = [] { return build_tower(8); },
                             .calls = {{"whole", call_once()},
                                       {"short", call_once("short")},
                                       {"then-write", call_and_write()}},
                             .toggles = toggles,
                             .blocks = {"root", "0", "1", "2", "4"}};
  const Network<Model> tables{.build = build_tables,
                              .calls = {{"forward", call_once()}},
                              .toggles = toggles,
                              .blocks = {"root", "view", "after_view", "after_frozen"}};
  auto library = std::make_unique<NetworkLibrary>();
  library->add("tower", "device", tower);
  library->add("tables", "device", tables);
  add_tree_network(*library, offloader);
  return library;
}

}  // namespace

void register_seeded_on_torch(std::vector<CatalogueEntry>& subjects) {
  const auto add = [&](OffloadFault fault, const std::string& name, const char* mistake) {
    subjects.push_back(
        {"seeded:" + name, mistake, [fault] { return load_offloader(fault); }, true});
  };
  using enum OffloadFault;
  add(none, "none-on-device", "no fault, with the device profile");
  add(no_wait, "no-wait", "nothing waits for a copy on the side stream");
  add(wrong_stream, "wait-on-wrong-stream", "the side stream waits for its own copy");
  add(early_free, "early-free", "a weight's memory is freed while its reader has yet to run");
  add(double_release, "tie-released-twice", "each holder of a tied weight releases it");
  add(view_outlives_copy, "view-outlives-copy",
      "a returned view of a weight is read after its memory is reused");
  add(host_runs_ahead, "host-runs-ahead",
      "the host may change a pinned weight that is still being copied");

  // The pack hook is handed the tensor without its version counter, so nothing notices a change.
  const auto load_unguarded = [] {
    const auto without_version = [](const torch::Tensor& tensor) { return tensor.variable_data(); };
    return make_gradient_library({hookchain_gradient_words()},
                                 {watch_with_hookchain, without_version});
  };
  subjects.push_back({"seeded:unguarded-pack", "nothing stops a pack hook from changing its input",
                      load_unguarded, true});
}

}  // namespace hookproof
