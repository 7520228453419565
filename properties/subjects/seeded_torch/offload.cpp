#include "properties/subjects/seeded_torch/offload.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <map>

#include "hookchain/lambda.h"
#include "properties/subjects/torch_common/device.h"
#include "properties/subjects/hookchain/stock_subject.h"

namespace hookproof::seeded {
namespace {

using torch::Tensor;

/// Copies each module's weights on a side stream as it is entered.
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
  };

  void load(const Tensor& weight) {
    Loaded& loaded = loaded_[weight.unsafeGetTensorImpl()];
    if (loaded.users++ > 0) return;
    loaded.host = weight.variable_data();
    const c10::Stream compute = backend_.getStream(device_);
    const c10::StreamGuard on_side(side_);
    weight.set_data(loaded.host.cpu().pin_memory().to(device_, true));
    c10::Event copied(device_.type());
    copied.record(side_);
    if (fault_ != OffloadFault::no_wait) {
      copied.block(fault_ == OffloadFault::wrong_stream ? backend_.getStream(device_) : compute);
    }
    if (fault_ != OffloadFault::early_free) {
      backend_.recordDataPtrOnStream(weight.storage().data_ptr(), compute);
    }
  }

  void release(const Tensor& weight) {
    Loaded& loaded = loaded_[weight.unsafeGetTensorImpl()];
    loaded.users = fault_ == OffloadFault::double_release ? 0 : loaded.users - 1;
    if (loaded.users == 0) weight.set_data(loaded.host);
  }

  OffloadFault fault_;
  c10::Device device_;
  c10::impl::VirtualGuardImpl backend_;
  c10::Stream side_;
  std::map<const c10::TensorImpl*, Loaded> loaded_;
};

class OffloadLibrary : public Library, public StatementLibrary {
 public:
  explicit OffloadLibrary(OffloadFault fault) : fault_(fault) {}

  [[nodiscard]] Traits traits() const override { return {}; }
  std::unique_ptr<Subject> build(const std::vector<Layer>& /*layers*/) override { return nullptr; }
  void start(const std::string& name) override { warm_up_stock(device_ = open_device(name)); }

  [[nodiscard]] Vocabulary vocabulary() const override {
    return {"linear",         "sequential", "ties", "place", "enable groups",
            "disable groups", "omit",       "run",  "steps", "inspect"};
  }

  std::unique_ptr<StatementSubject> build_for(Family /*family*/, const std::vector<Module>& modules) override {
    return make_stock_subject(modules, device_, [this](const auto& selection, c10::Device device) {
      const auto copier = std::make_shared<Copier>(fault_, device);
      return selection.add("offload", hookchain::around([copier](auto& call, const auto& inner) {
                             copier->around(call, inner);
                           }));
    });
  }

 private:
  OffloadFault fault_;
  c10::Device device_ = c10::kCPU;
};

}  // namespace

std::span<const SeededOffloadFault> offload_faults() {
  using enum OffloadFault;
  static constexpr auto all = std::to_array<SeededOffloadFault>({
      {none, "none-on-device", "no fault, with the device profile"},
      {no_wait, "no-wait", "nothing waits for a copy on the side stream"},
      {wrong_stream, "wait-on-wrong-stream", "the side stream waits for its own copy"},
      {early_free, "early-free", "a weight's memory is freed while its reader has yet to run"},
      {double_release, "tie-released-twice", "each holder of a tied weight releases it"},
  });
  return all;
}

std::unique_ptr<Library> load(OffloadFault fault) {
  return std::make_unique<OffloadLibrary>(fault);
}

}  // namespace hookproof::seeded
