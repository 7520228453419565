// A subject's networks in C++, in the form that the engine calls.
#pragma once

#include <vector>

#include "properties/subjects/network/subject.h"

namespace hookproof {

/// It has no probe hooks, unless a subclass adds them.
class NetworkLibrary : public StatementsOnly {
 public:
  /// `profile` draws the network. A subject's only network has no name. The result is valid until
  /// the next call.
  ExaminedNetwork& add(const std::string& name, const std::string& profile,
                       Network<detail::AnyModel> declared);
  template <class Model>
  ExaminedNetwork& add(const std::string& name, const std::string& profile,
                       const Network<Model>& declared) {
    return add(name, profile, detail::without_type(declared));
  }

  [[nodiscard]] Versions versions() const override;
  /// On CUDA, this uses each network that counts memory, so that no workspace later is a leak.
  void start(const std::string& device) override;
  [[nodiscard]] Capabilities capabilities() const override;
  void examine(const Words& names, const std::string& device, double seconds) override;
  std::unique_ptr<StatementSubject> build_network(const std::string& name,
                                                  const std::vector<Module>& tree,
                                                  Ranks ranks) override;

 protected:
  [[nodiscard]] c10::Device started_device() const { return device_; }

 private:
  c10::Device device_ = c10::kCPU;
  std::vector<ExaminedNetwork> networks_;
};

}  // namespace hookproof
