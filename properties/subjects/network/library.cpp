// A user's network in C++, in the form that the engine calls.
#include <torch/version.h>

#include "properties/subjects/network/describe.h"
#include "properties/subjects/network/examine.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

class NetworkLibrary : public StatementsOnly {
 public:
  explicit NetworkLibrary(Network<detail::AnyModel> declared) : network_{std::move(declared)} {}

  [[nodiscard]] Versions versions() const override { return {{"libtorch", TORCH_VERSION}}; }
  [[nodiscard]] Capabilities capabilities() const override {
    return {{}, {}, {is_examined_ ? network_.info : describe(network_.declared)}};
  }

  void examine(const std::string& device, double seconds) override {
    network_.info = describe(network_.declared);
    examine_in_fork(network_, device, seconds);
    offer_probes(network_.info);
    is_examined_ = true;
  }

  void start(const std::string& device) override { network_.device = open_device(device); }

  std::unique_ptr<StatementSubject> build_network(const std::string& /*name*/) override {
    return std::make_unique<NetworkSubject>(network_);
  }

 private:
  ExaminedNetwork network_;
  bool is_examined_ = false;
};

}  // namespace

std::unique_ptr<Library> detail::network_library(Network<AnyModel> network) {
  return std::make_unique<NetworkLibrary>(std::move(network));
}

}  // namespace hookproof
