// The weights that one hook manages: those of its module, and of some of the modules below that.
#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "hookchain/select.h"
#include "module_watch.h"
#include "weight.h"

namespace hookchain::detail {

class Share {
 public:
  struct Member {
    at::Tensor tensor;
    std::shared_ptr<Weight> weight;
    const torch::nn::Module* owner = nullptr;
    bool is_buffer = false;
    Lease claimed{};
  };
  /// Takes the leases that a hook holds on a weight for as long as it is attached.
  using Claim = std::function<void(const Member& member, Lease& lease)>;

  /// Returns one share for each module. A module that is not selected, and has no hook called
  /// `name`, belongs to the shares above it.
  static std::vector<std::shared_ptr<Share>> of(const Selection& modules, const char* name);

  /// Until the lease ends, each weight is claimed, and the modules' save(), load(), to() and
  /// clone() see the weights as they would be with no hooks.
  Lease attach(Claim claim);
  [[nodiscard]] const std::list<Member>& members() const { return members_; }

 private:
  using Neighbours =
      std::unordered_map<const c10::StorageImpl*, std::vector<std::shared_ptr<Weight>>>;

  void list_weights_of(torch::nn::Module& owner, Neighbours& neighbours);
  Lease show_plain_copies(torch::nn::Module& owner);
  void go_round(torch::nn::Module& owner, const ModuleEvent& event,
                const std::function<void()>& inner);

  /// The first is the hook's own module, which its registry keeps alive.
  std::vector<torch::nn::Module*> owners_;
  std::vector<std::shared_ptr<torch::nn::Module>> descendants_;
  std::list<Member> members_;
  Claim claim_;
};

}  // namespace hookchain::detail
