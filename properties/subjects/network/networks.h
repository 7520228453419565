// A subject's networks in C++, in the form that the engine calls.
#pragma once

#include <vector>

#include "properties/subjects/network/subject.h"

namespace hookproof {

class NetworkList : public StatementLibrary {
 public:
  /// `profile` draws the network. A subject's only network has no name. The result is valid until
  /// the next call.
  ExaminedNetwork& add(Network<detail::AnyModel> declared, const std::string& name = {},
                       const std::string& profile = "network");
  /// On CUDA, this uses each network that counts memory, so that no workspace later is a leak.
  void start_on(c10::Device device);

  [[nodiscard]] Capabilities capabilities() const override;
  void examine(const Words& names, const std::string& device, double seconds) override;
  std::unique_ptr<StatementSubject> build_network(const std::string& name,
                                                  const std::vector<Module>& tree) override;

 private:
  std::vector<ExaminedNetwork> networks_;
};

/// A library that has networks and no probe hooks.
class NetworkLibrary : public Library, public NetworkList {
 public:
  [[nodiscard]] Versions versions() const override;
  [[nodiscard]] Traits traits() const override { return {}; }
  void start(const std::string& device) override;
  std::unique_ptr<Subject> build(const std::vector<Layer>& /*layers*/) override { return nullptr; }
};

}  // namespace hookproof
