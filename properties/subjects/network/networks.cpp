#include "properties/subjects/network/networks.h"

#include <torch/version.h>

#include <algorithm>

#include "properties/subjects/network/examine.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

void check_name(const std::string& name) {
  const auto is_syntax = [](unsigned char c) {
    return c <= ' ' ||
           std::string_view("()#=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (name.empty() || std::ranges::any_of(name, is_syntax))
    reject("the name '" + name + "' must be one word, without any of ( ) # and =.");
}

ToggleInfo describe_toggle(const std::string& name, const Toggle<detail::AnyModel>& toggle) {
  check_name(name);
  const ToggleOptions& options = toggle.options;
  ToggleInfo info{.name = name,
                  .title = name,
                  .changes_output = options.changes_output || toggle.reference,
                  .has_reference = !!toggle.reference,
                  .moves = options.moves || options.offloads,
                  .offloads_parameters = options.offloads,
                  .trains = options.trains,
                  .allows_threads = options.threads,
                  .needs = {options.needs.begin(), options.needs.end()},
                  .excludes = {options.excludes.begin(), options.excludes.end()},
                  .leaves = {options.leaves.begin(), options.leaves.end()},
                  .tolerance = {options.rtol, options.atol},
                  .saves = true,
                  .loads = true,
                  .overrides = {options.overrides.begin(), options.overrides.end()},
                  .needs_new_optimizer = options.new_optimizer};
  for (const auto& [option, choices] : options.choices) {
    if (choices.empty() || !toggle.enable_with)
      reject(
          joined({"the option", option, "of", name, "needs choices, and an `enable_with`."}, " "));
    check_name(option);
    std::ranges::for_each(choices, check_name);
    info.options.push_back({option, choices});
  }
  return info;
}

/// Leaves out what has to be measured. Throws EnvironmentError with what to change.
NetworkInfo describe(const Network<detail::AnyModel>& declared) {
  // LibTorch's copy of a module has no hooks, so a copy would not be the same model.
  NetworkInfo info{.blocks = {"root"},
                   .lacked = {NetworkLine::clone, NetworkLine::swap},
                   .allows_threads = declared.threads,
                   .is_edited = declared.is_edited};
  if (!info.is_edited)
    info.lacked.insert(info.lacked.end(), {NetworkLine::save, NetworkLine::load});
  for (const auto& [name, toggle] : declared.toggles)
    info.toggles.push_back(describe_toggle(name, toggle));
  for (const auto& [name, call] : declared.calls) {
    check_name(name);
    info.calls.push_back({.name = name, .draws = true});
  }
  return info;
}

/// Makes `info.blocks` the modules that lines may name, and lets probes go through hookchain there.
void offer_probes(NetworkInfo& info) {
  if (info.blocks.empty()) {
    info.blocks = {"root"};
  } else {
    info.registries.push_back({"hookchain", {{Feature::pre, Feature::post}, {}}});
  }
  info.modules = {info.blocks.begin(), info.blocks.end()};
}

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

ExaminedNetwork& NetworkLibrary::add(const std::string& name, const std::string& profile,
                                     Network<detail::AnyModel> declared) {
  NetworkInfo info = describe(declared);
  info.name = name;
  info.profile = profile;
  for (ToggleInfo& toggle : info.toggles) toggle.needs_accelerator = toggle.moves && !name.empty();
  return networks_.emplace_back(std::move(declared), std::move(info));
}

void NetworkLibrary::start(const std::string& device) {
  device_ = open_device(device);
  for (ExaminedNetwork& network : networks_) {
    network.device = device_;
    if (device_.is_cuda() && network.counts_memory()) allocate_workspaces(network);
  }
}

Capabilities NetworkLibrary::capabilities() const {
  Capabilities declared;
  for (const ExaminedNetwork& network : networks_) declared.networks.push_back(network.info);
  return declared;
}

void NetworkLibrary::examine(const Words& names, const std::string& device, double seconds) {
  for (ExaminedNetwork& network : networks_) {
    if (!names.contains(network.info.name)) continue;
    // What is only measured is the same on any device, and a GPU takes seconds to start.
    examine_in_fork(network, network.info.name.empty() ? device : "cpu", seconds);
    offer_probes(network.info);
  }
}

std::unique_ptr<StatementSubject> NetworkLibrary::build_network(const std::string& name,
                                                                const std::vector<Module>& tree,
                                                                Ranks /*ranks*/) {
  const auto is_it = [&](const ExaminedNetwork& network) { return network.info.name == name; };
  return std::make_unique<NetworkSubject>(*std::ranges::find_if(networks_, is_it), tree);
}

Versions NetworkLibrary::versions() const { return {{"libtorch", TORCH_VERSION}}; }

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
      add("", "network", declared_);
      NetworkLibrary::examine(names, device, seconds);
    }

   private:
    Network<AnyModel> declared_;
  };
  return std::make_unique<OneNetwork>(std::move(network));
}

}  // namespace hookproof
