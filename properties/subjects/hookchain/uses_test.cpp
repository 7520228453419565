// What users do to a model while hookchain casts or places its weights. Each test does the same to
// a twin with no hooks, which computes on the same device.
#include <gmock/gmock.h>
#include <torch/torch.h>

#include <sstream>
#include <thread>

#include "hookchain/hookchain.h"
#include "properties/subjects/hookchain/models.h"
#include "properties/subjects/torch_common/device_test.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;
using hookchain::Hooked;
using torch::Tensor;

struct Layer : nn::Cloneable<Layer> {
  Layer() { Layer::reset(); }
  void reset() override {
    weight = register_parameter("weight", torch::randn({4, 4}) / 2);
    state = register_buffer("state", torch::zeros({2, 4}));
  }
  Tensor forward(const Tensor& x) {
    if (meddle) {
      if (Tensor result = meddle(*this, x); result.defined()) return result;
    }
    return (x.mm(rounded(weight)) + state.sum(0)).tanh();
  }

  Tensor weight, state, view;
  /// Runs at the start of the forward, and may return the output.
  std::function<Tensor(Layer&, const Tensor& x)> meddle;
};

struct Net final : nn::Cloneable<Net> {
  Net() { reset(); }
  void reset() override {
    first = register_module("first", std::make_shared<Layer>());
    second = register_module("second", std::make_shared<Layer>());
  }
  Tensor forward(const Tensor& x) {
    const Tensor hidden = first(x);
    if (between) between(*this, hidden);
    return second(hidden);
  }

  Hooked<Layer> first = nullptr, second = nullptr;
  std::function<void(Net&, const Tensor& hidden)> between;
};
using HookedNet = Hooked<Net>;

template <class T>
void pass_through_a_file(const T& from, T& to) {
  std::stringstream file;
  torch::save(from, file);
  torch::load(to, file);
}

/// The parameter is the hooks, and then the device.
class Uses : public OnDevice,
             public testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (std::get<1>(GetParam()) != "cpu") open(std::get<1>(GetParam()));
  }
  [[nodiscard]] static bool has(const char* hook) {
    return std::get<0>(GetParam()).find(hook) != std::string::npos;
  }

  /// `prepare` runs on both models before the hooks are added.
  void build(const std::function<void(Net&)>& prepare = [](Net&) {}) {
    for (HookedNet* each : {&model, &twin}) {
      torch::manual_seed(0);
      *each = HookedNet();
      if (each == &twin || !(has("offload") || has("prefetch") || has("align")))
        (*each)->to(device);
      prepare(**each);
    }
    const hookchain::Selection layers = hookchain::select(*model, "*");
    hooks = {};
    if (has("offload")) hooks.join(align_devices(layers, device, {.offload = true}));
    if (has("align")) hooks.join(align_devices(layers, device));
    if (has("cast")) hooks.join(cast_layers(layers, torch::kBFloat16));
    if (has("prefetch"))
      hooks.join(offload_groups(model.hooks(), layers, device, {.prefetch = true}));
  }

  [[nodiscard]] Tensor input() const {
    return (torch::arange(8.0).view({2, 4}) / 8).to(device, type);
  }
  void to_both(const std::function<void(Net&)>& use) const {
    const torch::NoGradGuard no_grad;
    use(*model);
    use(*twin);
  }
  static void expect_same_tensors(const nn::Module& actual, const nn::Module& expected) {
    for (const auto list : {&nn::Module::named_parameters, &nn::Module::named_buffers}) {
      for (const auto& item : (expected.*list)(true)) {
        const Tensor own = (actual.*list)(true)[item.key()].cpu();
        EXPECT_TRUE(own.dtype() == item->dtype() && own.equal(item->cpu())) << item.key();
      }
    }
  }
  /// Calls both twice, since a prefetch begins with the second call.
  void expect_alike() const {
    const torch::NoGradGuard no_grad;
    for (int call = 0; call < 2; ++call) {
      expect_same_tensors(*model, *twin);
      EXPECT_TRUE(model(input()).equal(twin(input()))) << "call " << call;
    }
    expect_same_tensors(*model, *twin);
  }

  HookedNet model = nullptr, twin = nullptr;
  hookchain::Handle hooks;
  torch::ScalarType type = torch::kFloat;
};

TEST_P(Uses, AFileAndACloneHaveTheExactWeights) {
  build();
  expect_alike();
  HookedNet loaded;
  pass_through_a_file(model, loaded);
  expect_same_tensors(*loaded, *twin);
  expect_same_tensors(*model->clone(), *twin);
}

TEST_P(Uses, AWriteBetweenCallsReachesTheNextByAnyRoute) {
  build();
  const std::vector<std::function<void(Tensor&)>> routes{
      [](Tensor& weight) { weight.add_(0.3); },
      [](Tensor& weight) { weight.data().neg_(); },
      [](Tensor& weight) { weight.detach()[1].fill_(0.7); },
      [](Tensor& weight) { weight.set_data(weight * 0.5); },
      [](Tensor& weight) { weight.set_data(weight.t()); },
      [](Tensor& weight) { pass_through_a_file(weight + 0.1, weight); },
      [](Tensor& weight) {
        weight.is_cpu() ? void(weight.data_ptr<float>()[0] = 3) : void(weight[0][0].fill_(3));
      },
      [](Tensor& weight) {
        const c10::InferenceMode inference;
        weight.data().mul_(0.5);
      }};
  for (const auto& write : routes) {
    expect_alike();
    to_both([&](Net& net) {
      write(net.second->weight);
      write(net.first->weight);
    });
  }
  expect_alike();
  hooks.remove();
  expect_same_tensors(*model, *twin);
}

TEST_P(Uses, ALazyCloneAfterAWriteDoesNotHideIt) {
  build();
  expect_alike();
  to_both([](Net& net) { net.first->view = net.first->weight.add_(1)._lazy_clone(); });
  expect_alike();
}

TEST_P(Uses, WeightsThatBecomeViewsOfOneVectorFollowIt) {
  build();
  to_both([](Net& net) {
    const Tensor flat = torch::cat({net.first->weight, net.second->weight});
    net.first->weight.set_data(flat.slice(0, 0, 4));
    net.second->weight.set_data(flat.slice(0, 4));
  });
  expect_alike();
  to_both([](Net& net) { net.second->weight.data().add_(1); });
  expect_alike();
}

/// The other stacks move the weights, as to() does.
class UsesFromTheHost : public Uses {};

TEST_P(UsesFromTheHost, MemoryThatWasSharedStaysShared) {
  std::array<float, 16> own{};
  Tensor alias;
  build([&](Net& net) {
    if (alias.defined()) return;
    alias = net.first->weight.detach();
    net.second->weight.set_data(torch::from_blob(own.data(), {4, 4}));
  });
  const torch::NoGradGuard no_grad;
  for (const float value : {0.25F, -1.0F}) {
    own.fill(value);
    alias.add_(value);
    twin->second->weight.fill_(value);
    twin->first->weight.add_(value);
    expect_alike();
  }
}

TEST_P(Uses, ATransposedTieStaysOneUntilTheUserPartsIt) {
  build([](Net& net) { net.second->weight.set_data(net.first->weight.t()); });
  to_both([](Net& net) { net.first->weight[0].add_(1); });
  expect_alike();
  EXPECT_TRUE(model->second->weight.is_alias_of(model->first->weight));
  to_both([](Net& net) { net.second->weight.set_data(net.second->weight * 2); });
  expect_alike();
}

TEST_P(Uses, AConvertedModelComputesInItsNewTypeAndKeepsIt) {
  build();
  expect_alike();
  to_both([&](Net& net) { net.to(type = torch::kDouble); });
  expect_alike();
  hooks.remove();
  expect_same_tensors(*model, *twin);
}

TEST_P(Uses, AForwardsWritesToABufferComeBackInAnyModeByAnyRoute) {
  const std::vector<std::function<void(Layer&, const Tensor&)>> routes{
      [](Layer& layer, const Tensor& x) { layer.state[1].add_(x[0]); },
      [](Layer& layer, const Tensor& x) { layer.state.data().add_(x); },
      [](Layer& layer, const Tensor& x) { torch::add_out(layer.state, layer.state, x); },
      [](Layer& layer, const Tensor& x) { layer.state.set_data(torch::cat({layer.state, x})); },
      [](Layer& layer, const Tensor& x) {
        layer.state.resize_({layer.state.size(0) + 1, 4})[-1].copy_(x[0]);
      },
      [](Layer& layer, const Tensor& x) {
        torch::batch_norm(x, {}, {}, layer.state[0], layer.state[1], true, 0.5, 1e-5, false);
      },
      [](Layer& layer, const Tensor& x) {
        if (!layer.view.defined()) layer.view = layer.state[0];
        layer.view.add_(x[0]);
      }};
  for (std::size_t route = 0; route < 2 * routes.size(); ++route) {
    SCOPED_TRACE(route);
    const c10::InferenceMode inference(route % 2 == 1);
    build([&](Net& net) {
      net.eval();
      net.second->meddle = [&](Layer& layer, const Tensor& x) {
        routes[route / 2](layer, x);
        return Tensor();
      };
    });
    expect_alike();
    expect_alike();
  }
}

TEST_P(Uses, AForwardsWriteToAWeightLeavesItsOtherElementsExact) {
  build([](Net& net) {
    net.first->meddle = [](Layer& layer, const Tensor&) {
      layer.weight.data()[0].fill_(5);
      return Tensor();
    };
  });
  expect_alike();
}

TEST_P(Uses, AForwardsWriteReachesAWeightThatIsTiedByATranspose) {
  build([](Net& net) {
    net.second->weight.set_data(net.first->weight.t());
    net.second->meddle = [](Layer& layer, const Tensor&) {
      layer.weight.data()[0].fill_(5);
      return Tensor();
    };
  });
  expect_alike();
}

TEST_P(Uses, AForwardsSmallUpdatesOfAWeightAddUp) {
  build([](Net& net) {
    net.first->weight.data().fill_(1);
    net.first->meddle = [](Layer& layer, const Tensor&) {
      layer.weight.data().add_(1.0 / 4096);
      return Tensor();
    };
  });
  expect_alike();
}

TEST_P(Uses, AWriteThroughAReturnedViewIsKept) {
  for (const bool is_inference : {false, true}) {
    const c10::InferenceMode inference(is_inference);
    build([](Net& net) {
      net.first->meddle = [](Layer& layer, const Tensor&) { return layer.weight.slice(0, 0, 2); };
      net.between = [](Net&, const Tensor& rows) {
        rows.data().fill_(rows[0][0].item<float>() > 4 ? 2 : 5);
      };
    });
    expect_alike();
  }
}

TEST_P(Uses, AKeptViewDoesNotUndoALaterUpdate) {
  build([](Net& net) {
    net.first->meddle = [](Layer& layer, const Tensor&) { return layer.weight; };
  });
  to_both([&](Net& net) {
    const Tensor kept = net.first(input());
    net.first->weight.add_(1);
  });
  expect_same_tensors(*model, *twin);
}

TEST_P(Uses, AParentsWriteReachesAChildThatIsAlreadyPrefetched) {
  build([](Net& net) {
    net.between = [](Net& own, const Tensor&) {
      own.second->weight.data().neg_();
      own.second->state.add_(0.25);
    };
  });
  expect_alike();
  expect_alike();
  take_race();  // The copy that the write has spoilt was discarded.
}

TEST_P(Uses, TrainingGivesTheTwinsGradientsAndWeights) {
  build();
  for (const HookedNet& each : {model, twin}) {
    torch::optim::SGD optimizer(each->parameters(), 1.0 / 256);
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      // The weight is also used outside any call, as by a penalty.
      (each(input()).sum().cpu() + each->first->weight.sum().cpu()).backward();
      optimizer.step();
    }
  }
  expect_alike();
}

TEST_P(Uses, ThreadsMayCallTheModelAtOnce) {
  build();
  const Tensor expected = twin(input());
  std::atomic<int> wrong = 0;
  const auto serve = [&] {
    const torch::NoGradGuard no_grad;
    for (int call = 0; call < 300; ++call) wrong += model(input()).equal(expected) ? 0 : 1;
  };
  std::thread other(serve);
  serve();
  other.join();
  EXPECT_EQ(wrong, 0);
  expect_alike();
}

class UsesOfACast : public Uses {};

TEST_P(UsesOfACast, AModelThatIsMovedToTheHostComputesThere) {
  build();
  expect_alike();
  to_both([](Net& net) { net.to(torch::kCPU); });
  device = torch::kCPU;
  expect_alike();
  hooks.remove();
  expect_alike();
}

std::string name_of(const testing::TestParamInfo<Uses::ParamType>& test) {
  return std::get<0>(test.param) + "_" + std::get<1>(test.param);
}
using testing::Combine;
using testing::Values;
const auto accelerators = Values("virtual", "cuda");
INSTANTIATE_TEST_SUITE_P(Host, Uses, Combine(Values("cast", "offload_cast"), Values("cpu")),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Device, Uses,
                         Combine(Values("cast", "offload", "align", "prefetch", "offload_cast",
                                        "align_cast", "cast_prefetch"),
                                 accelerators),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Host, UsesFromTheHost, Combine(Values("cast"), Values("cpu")), name_of);
INSTANTIATE_TEST_SUITE_P(Device, UsesFromTheHost,
                         Combine(Values("offload", "cast_prefetch"), accelerators), name_of);
INSTANTIATE_TEST_SUITE_P(Device, UsesOfACast, Combine(Values("cast"), accelerators), name_of);

TEST(ACastOnTheHost, LetsAParentUseItsChildsWeight) {
  const HookedNet model;
  const Tensor exact = model->first->weight.clone();
  Tensor seen;
  model->between = [&](Net& net, const Tensor&) { seen = net.first->weight * 1; };
  cast_layers(hookchain::select(*model, "*"), torch::kBFloat16);
  model(torch::ones({2, 4}));
  EXPECT_TRUE(seen.equal(exact));
}

}  // namespace
}  // namespace hookproof
