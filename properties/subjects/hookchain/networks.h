// hookchain's stock hooks, as the toggles of its networks.
#pragma once

#include <vector>

#include "hookchain/select.h"
#include "properties/subjects/hookchain/models.h"
#include "properties/subjects/network/subject.h"

namespace hookproof {

/// The networks that a subject comes with. Nothing of them is measured, so they declare it all.
class ShippedNetworks {
 public:
  struct Facts {
    std::string name;
    std::string profile;
    std::vector<std::string> blocks;
    /// The calls that have a gradient, and those that change the model.
    Words trained{};
    Words updating{};
    std::size_t turns = 1;
    std::map<std::string, std::int64_t> most_bytes{};
  };

  void add(const Network<Model>& network, Facts facts);
  [[nodiscard]] std::vector<NetworkInfo> infos() const;
  /// On CUDA, this uses each network once, so that no workspace later counts as a leak.
  void start(c10::Device device);
  [[nodiscard]] std::unique_ptr<StatementSubject> build(const std::string& name) const;

 private:
  std::vector<ExaminedNetwork> networks_;
};

ShippedNetworks hookchain_networks();

/// Returns the root and its children.
hookchain::Selection all_parts(const Model& model);
Disable removing(const hookchain::Handle& hooks);

}  // namespace hookproof
