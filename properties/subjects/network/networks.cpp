#include "properties/subjects/network/networks.h"

#include <torch/version.h>

#include "properties/subjects/network/describe.h"
#include "properties/subjects/network/examine.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

void allocate_workspaces(const ExaminedNetwork& network) {
  NetworkSubject subject(network);
  Observations unused;
  const std::string& last = network.info.calls.back().name;
  subject.perform(network_line("place"), 0, unused);
  subject.perform(network_line("run", {last}), 0, unused);
  for (const CallInfo& call : network.info.calls) {
    if (call.has_gradient) subject.perform(network_line("train", {call.name}), 0, unused);
  }
  if (!network.info.allows_threads) return;
  // Each thread that is alive has a workspace of its own, so both must get as far as a product.
  Statement overlap = network_line("overlap", {last, last});
  for (const char* thread : {"first", "second"}) overlap.set(thread, "16");
  subject.perform(overlap, 0, unused);
}

}  // namespace

ExaminedNetwork& NetworkList::add(Network<detail::AnyModel> declared, const std::string& name,
                                  const std::string& profile) {
  NetworkInfo info = describe(declared);
  info.name = name;
  info.profile = profile;
  for (ToggleInfo& toggle : info.toggles) toggle.needs_accelerator = toggle.moves && !name.empty();
  return networks_.emplace_back(std::move(declared), std::move(info));
}

void NetworkList::start_on(c10::Device device) {
  const auto has_limit = [](const auto& named) { return named.second.options.most_bytes > 0; };
  for (ExaminedNetwork& network : networks_) {
    network.device = device;
    if (device.is_cuda() && std::ranges::any_of(network.declared.toggles, has_limit))
      allocate_workspaces(network);
  }
}

Capabilities NetworkList::capabilities() const {
  Capabilities declared;
  for (const ExaminedNetwork& network : networks_) declared.networks.push_back(network.info);
  return declared;
}

void NetworkList::examine(const Words& names, const std::string& device, double seconds) {
  for (ExaminedNetwork& network : networks_) {
    if (!names.contains(network.info.name)) continue;
    // What is only measured is the same on any device, and a GPU takes seconds to start.
    examine_in_fork(network, network.info.name.empty() ? device : "cpu", seconds);
    offer_probes(network.info);
  }
}

std::unique_ptr<StatementSubject> NetworkList::build_network(const std::string& name,
                                                             const std::vector<Module>& tree) {
  const auto is_it = [&](const ExaminedNetwork& network) { return network.info.name == name; };
  return std::make_unique<NetworkSubject>(*std::ranges::find_if(networks_, is_it), tree);
}

Versions NetworkLibrary::versions() const { return {{"libtorch", TORCH_VERSION}}; }

void NetworkLibrary::start(const std::string& device) { start_on(open_device(device)); }

std::unique_ptr<Library> detail::network_library(Network<AnyModel> network) {
  // A mistake in the declaration belongs in the check's report, so it must not be thrown here.
  class OneNetwork : public NetworkLibrary {
   public:
    explicit OneNetwork(Network<AnyModel> declared) : declared_(std::move(declared)) {}
    [[nodiscard]] Capabilities capabilities() const override {
      Capabilities examined = NetworkLibrary::capabilities();
      return examined.networks.empty() ? Capabilities{{}, {}, {describe(declared_)}} : examined;
    }
    void examine(const Words& names, const std::string& device, double seconds) override {
      add(declared_);
      NetworkLibrary::examine(names, device, seconds);
    }

   private:
    Network<AnyModel> declared_;
  };
  return std::make_unique<OneNetwork>(std::move(network));
}

}  // namespace hookproof
