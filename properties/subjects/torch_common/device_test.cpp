// The virtual device, the delays for CUDA, and the memory that hookchain takes on each accelerator.
#include "properties/subjects/torch_common/device_test.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <gmock/gmock.h>
#include <torch/torch.h>

#include "hookchain/hookchain.h"
#include "properties/subjects/torch_common/delay.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

bool is_poisoned(const Tensor& tensor) { return tensor.cpu().isnan().all().item<bool>(); }

class Virtual : public OnDevice {
 protected:
  void SetUp() override { open("virtual"); }
  /// The next test must not race with what this one has left running.
  void TearDown() override {
    if (IsSkipped()) return;
    c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
    take_race();
  }

  [[nodiscard]] c10::Stream new_stream() const {
    return c10::impl::VirtualGuardImpl(device.type()).getNewStream(device);
  }
  [[nodiscard]] Tensor copy_on(const c10::Stream& stream) const {
    const c10::StreamGuard guard(stream);
    return torch::ones({4}).pin_memory().to(device, torch::kFloat, /*non_blocking=*/true);
  }
  void wait_for(const c10::Stream& stream) const {
    c10::Event event(device.type());
    event.record(stream);
    event.block(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
  }
};

TEST_F(Virtual, MixedOperandsAreRejected) {
  const Tensor host = torch::ones({2, 2});
  EXPECT_THROW(host.to(device).mm(host), c10::Error);
  EXPECT_THROW(host.to(device) + host.to(other_device(device)), c10::Error);
  EXPECT_TRUE((host.to(device) * torch::tensor(2.0F)).cpu().equal(host * 2));
}

TEST_F(Virtual, MemoryIsCountedAndBeginsPoisoned) {
  EXPECT_TRUE(is_poisoned(torch::empty({100}, device)));
  const Tensor kept = torch::empty({10}, other_device(device));
  const DeviceMemory seen = memory();
  EXPECT_EQ(seen.live, 40);
  EXPECT_EQ(seen.peak, 440);
}

TEST_F(Virtual, ACopyIsReadyOnlyForAStreamThatWaitedForItsOwn) {
  const c10::Stream side = new_stream();
  const Tensor copy = copy_on(side);
  wait_for(new_stream());
  EXPECT_TRUE(is_poisoned(copy + 1));
  EXPECT_NE(take_race(), "");
  wait_for(side);
  EXPECT_TRUE((copy + 1).cpu().equal(torch::full({4}, 2.0F)));
  EXPECT_EQ(take_race(), "");
}

TEST_F(Virtual, MemoryThatIsReusedEarlyPoisonsItsReadersUnlessTheyWereRecorded) {
  for (const bool records : {true, false}) {
    const c10::Stream side = new_stream();
    Tensor copy = copy_on(side);
    wait_for(side);
    const Tensor result = copy + 1;
    if (records) copy.record_stream(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
    copy.reset();
    const Tensor next = copy_on(side);
    EXPECT_EQ(is_poisoned(result), !records);
    EXPECT_EQ(take_race().empty(), records);
  }
}

TEST_F(Virtual, TwoStreamsMayWriteApartButNotTheSameElements) {
  for (const std::int64_t start : {2, 1}) {
    const Tensor both = torch::zeros({4}).to(device);
    for (const Tensor& part : {both.slice(0, 0, 2), both.slice(0, start)}) {
      const c10::StreamGuard guard(new_stream());
      part.fill_(1);
    }
    EXPECT_EQ(take_race().empty(), start == 2);
  }
}

TEST_F(Virtual, EachStreamOfThePoolIsAnotherThanTheFirst) {
  const Tensor copy = copy_on(new_stream());
  for (int others = 0; others < 31; ++others) {
    const c10::StreamGuard guard(new_stream());
    const Tensor too_early = copy + 1;
    EXPECT_NE(take_race(), "") << others;
  }
}

TEST_F(Virtual, TheHostMayChangePinnedMemoryOnlyAfterItHasWaitedForTheCopy) {
  for (const bool waits : {true, false}) {
    const Tensor pinned = torch::ones({4}).pin_memory();
    const Tensor copy = pinned.to(device, torch::kFloat, /*non_blocking=*/true);
    if (waits) c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
    pinned.mul_(7);
    const Tensor back = copy.cpu();
    EXPECT_EQ(take_race().empty(), waits);
  }
}

TEST_F(Virtual, TheHostMayReadADownloadOnlyAfterItHasWaited) {
  for (const bool waits : {true, false}) {
    const Tensor back =
        torch::ones({4}, device).to(c10::kCPU, torch::kFloat, /*non_blocking=*/true);
    if (waits) c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
    const Tensor sum = back + 1;
    EXPECT_EQ(take_race().empty(), waits);
  }
}

TEST_F(Virtual, TheDelaysHaveNoRaceOfTheirOwn) {
  Delays::prepare(device);
  const Tensor copy = copy_on(new_stream());
  Delays delays;
  for (int call = 0; call < 3; ++call) {
    delays.at_call(device);
    delays.at_forward(device);
  }
  EXPECT_EQ(take_race(), "");
}

TEST_F(Virtual, TheBackwardPassEqualsTheHosts) {
  const Tensor host = torch::randn({3, 3}).requires_grad_();
  const Tensor there = host.detach().to(device).requires_grad_();
  for (const Tensor& x : {host, there}) x.mm(x).tanh().sum().backward();
  EXPECT_TRUE(there.grad().cpu().allclose(host.grad()));
}

class DelaysOnCuda : public OnDevice {
 protected:
  void SetUp() override { open("cuda"); }
};

// The other stream has ended while the late one has not, so a missing wait reads too early.
TEST_F(DelaysOnCuda, MakeEachSideLateInTurnAndLeaveTheOtherFree) {
  const c10::impl::VirtualGuardImpl backend(device.type());
  const c10::Stream computing = backend.getStream(device);
  const Tensor values = torch::ones({4}, device);
  values.add_(1).cpu();
  for (int program = 0; program < 40; ++program) {
    const c10::Stream side = backend.getNewStream(device);
    Delays delays;
    for (const auto& [late, free] : {std::pair{side, computing}, {computing, side}}) {
      delays.at_call(device);
      for (int block = 0; block < 8; ++block) delays.at_forward(device);
      for (const c10::Stream& stream : {late, free}) {
        const c10::StreamGuard guard(stream);
        values.add_(1);
      }
      free.synchronize();
      EXPECT_FALSE(late.query()) << "program " << program << ", " << late;
      late.synchronize();
    }
  }
}

class Offload : public OnDevice, public testing::WithParamInterface<const char*> {
 protected:
  static constexpr std::int64_t width = 256;
  static constexpr std::int64_t weight_bytes = 4 * width * width;

  void SetUp() override {
    open(GetParam());
    if (IsSkipped()) return;
    for (int i = 0; i < 8; ++i)
      model->push_back(nn::Linear(nn::LinearOptions(width, width).bias(false)));
    resident = resident_output();
    baseline = memory().live;
  }
  Tensor resident_output() {
    Tensor y = x.to(device);
    for (const Tensor& weight : model->parameters()) y = torch::linear(y, weight.to(device));
    return y.cpu();
  }

  torch::NoGradGuard no_grad;
  nn::Sequential model;
  Tensor x = torch::randn({1, width});
  Tensor resident;
  std::int64_t baseline = 0;
};

TEST_P(Offload, GroupsGiveTheResidentOutputWithinTheirBytesAndLeaveNothing) {
  const hookchain::Hooked<nn::Sequential> root = model;
  for (const auto [size, prefetch] :
       {hookchain::GroupOptions{1, false}, {2, false}, {1, true}, {2, true}}) {
    const hookchain::ScopedHook hooks = hookchain::offload_groups(
        root.hooks(), hookchain::select(*model, "*"), device, {size, prefetch});
    for (int call = 0; call < 3; ++call) {
      EXPECT_TRUE(root(x).cpu().equal(resident));
      const auto [live, peak] = memory();
      EXPECT_EQ(live, baseline);
      EXPECT_EQ((peak - baseline) / weight_bytes, size * (prefetch && call > 0 ? 2 : 1));
    }
  }
  EXPECT_EQ(take_race(), "");
}

TEST_P(Offload, ATieHasOneCopyHoweverItsDeviceIsSpelled) {
  model->parameters()[1].set_data(model->parameters()[0]);
  resident = resident_output();
  {
    const hookchain::ScopedHook first =
        hookchain::align_devices(hookchain::select(*model, "[01]"), device);
    const hookchain::ScopedHook rest =
        hookchain::align_devices(hookchain::select(*model, "[2-7]"), device.type());
    EXPECT_EQ(memory().live - baseline, 7 * weight_bytes);
    EXPECT_TRUE(model->forward(x).cpu().equal(resident));
  }
  EXPECT_EQ(memory().live, baseline);
  EXPECT_TRUE(model->parameters()[1].is_cpu());
  EXPECT_TRUE(model->parameters()[1].is_alias_of(model->parameters()[0]));
}

TEST_P(Offload, AChangeToAWeightOnTheDeviceSurvivesRemoval) {
  const Tensor doubled = model->parameters()[0] * 2;
  const hookchain::Handle hooks = hookchain::align_devices(hookchain::select(*model, "*"), device);
  model->parameters()[0].mul_(2);
  hooks.remove();
  EXPECT_TRUE(model->parameters()[0].equal(doubled));
}

TEST_P(Offload, TrainingGivesTheResidentGradientsAndTheGraphKeepsNoWeight) {
  const torch::AutoGradMode recording(true);
  const nn::Sequential twin = std::dynamic_pointer_cast<nn::SequentialImpl>(model->clone(device));
  twin.ptr()->forward(x.to(device)).sum().backward();
  const hookchain::Hooked<nn::Sequential> root = model;
  hookchain::offload_groups(root.hooks(), hookchain::select(*model, "*"), device,
                            {.prefetch = true});
  for (int call = 0; call < 2; ++call) {
    model->zero_grad();
    const std::int64_t before = memory().live;
    const Tensor loss = root(x).sum();
    EXPECT_LT(memory().live - before, weight_bytes);
    loss.backward();
    for (std::size_t i = 0; i < model->size(); ++i)
      EXPECT_TRUE(model->parameters()[i].grad().equal(twin->parameters()[i].grad().cpu())) << i;
  }
  EXPECT_EQ(take_race(), "");
}

TEST_P(Offload, ACastHalvesTheBytesOnTheDeviceWhereverItsWeightsWerePlaced) {
  const hookchain::Hooked<nn::Sequential> root = model;
  const hookchain::ScopedHook placed =
      hookchain::align_devices(hookchain::select(*model, ""), device);
  const hookchain::ScopedHook cast = cast_layers(hookchain::select(*model, "*"), torch::kBFloat16);
  EXPECT_EQ(memory().live - baseline, 4 * weight_bytes);
  EXPECT_TRUE(root(x).cpu().allclose(resident, 0, 0.01));
  const auto [live, peak] = memory();
  EXPECT_EQ(live - baseline, 4 * weight_bytes);
  EXPECT_EQ((peak - baseline) / weight_bytes, 5);
}

INSTANTIATE_TEST_SUITE_P(On, Offload, testing::Values("virtual", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace hookproof
