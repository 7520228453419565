#include "generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>

#include <cstring>

#include "backend.h"

namespace hookproof::device {
namespace {

struct Generator final : c10::GeneratorImpl {
  explicit Generator(c10::DeviceIndex index,
                     at::Generator on_host = at::detail::createCPUGenerator())
      : GeneratorImpl({type, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        host(std::move(on_host)) {}

  void set_current_seed(std::uint64_t seed) override { host.set_current_seed(seed); }
  [[nodiscard]] std::uint64_t current_seed() const override { return host.current_seed(); }
  std::uint64_t seed() override { return host.seed(); }
  void set_offset(std::uint64_t /*offset*/) override { lack_offsets(); }
  [[nodiscard]] std::uint64_t get_offset() const override { lack_offsets(); }
  void set_state(const c10::TensorImpl& state) override {
    host.unsafeGetGeneratorImpl()->set_state(state);
  }
  [[nodiscard]] c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host.unsafeGetGeneratorImpl()->get_state();
  }
  [[nodiscard]] Generator* clone_impl() const override {
    return new Generator(device().index(), host.clone());
  }
  [[noreturn]] static void lack_offsets() {
    throw std::runtime_error("the virtual device lacks offsets in its generators");
  }

  at::Generator host;
};

}  // namespace

at::Generator new_generator(c10::DeviceIndex index) { return at::make_generator<Generator>(index); }

const at::Generator& default_generator() {
  static const auto* const generator = new at::Generator(new_generator(0));
  return *generator;
}

at::Generator host_generator_of(const at::Generator& generator) {
  TORCH_CHECK(generator.device().type() == type, "Expected a '", type,
              "' device type for generator but found '", generator.device().type(), "'");
  return generator.get<Generator>()->host;
}

void DrawsOnDevice::exchange_states() {
  at::Generator host = at::detail::getDefaultCPUGenerator();
  at::Generator own = default_generator();
  const at::Tensor hosts = host.get_state();
  host.set_state(own.get_state());
  own.set_state(hosts);
}

}  // namespace hookproof::device

void hookproof_virtual_seed(std::uint64_t seed) {
  at::Generator(hookproof::device::default_generator()).set_current_seed(seed);
}

void hookproof_virtual_copy_state(void* bytes, bool sets) {
  at::Generator generator = hookproof::device::default_generator();
  const at::Tensor state = generator.get_state();
  std::memcpy(sets ? state.data_ptr() : bytes, sets ? bytes : state.data_ptr(), state.nbytes());
  if (sets) generator.set_state(state);
}
