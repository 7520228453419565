// A user's network in C++, in the form that the engine calls.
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

/// Returns the kind of observation for a word of `leaves`.
std::string kind_left(const std::string& word, const std::string& toggle) {
  static const std::map<std::string, std::string> kinds{
      {"outputs", "output"}, {"weights", "weight"},     {"devices", "device"},
      {"types", "type"},     {"training", "mode"},      {"requires_grad", "requires_grad"},
      {"hooks", "hooks"},    {"memory", "more-memory"}, {"ties", "tie"}};
  if (kinds.contains(word)) return kinds.at(word);
  std::string choices;
  for (const auto& [choice, kind] : kinds) choices += (choices.empty() ? "" : ", ") + choice;
  reject("the toggle " + toggle + " leaves '" + word + "', which is not checked. Choose from " +
         choices + ".");
}

ToggleInfo describe(const std::string& name, const Toggle<detail::AnyModel>& toggle) {
  check_name(name);
  const ToggleOptions& options = toggle.options;
  ToggleInfo info{.name = name,
                  .title = name,
                  .changes_output = options.changes_output || toggle.reference,
                  .has_reference = !!toggle.reference,
                  .moves = options.moves || options.offloads,
                  .offloads_parameters = options.offloads,
                  .trains = options.trains,
                  .needs = {options.needs.begin(), options.needs.end()},
                  .excludes = {options.excludes.begin(), options.excludes.end()},
                  .tolerance = {options.rtol, options.atol}};
  for (const std::string& word : options.leaves) info.leaves.insert(kind_left(word, name));
  return info;
}

class NetworkLibrary : public StatementsOnly {
 public:
  explicit NetworkLibrary(Network<detail::AnyModel> declared) : network_{std::move(declared)} {}

  [[nodiscard]] Versions versions() const override { return {{"libtorch", TORCH_VERSION}}; }
  [[nodiscard]] Capabilities capabilities() const override {
    return {{}, {}, {is_examined_ ? network_.info : declared_info()}};
  }

  void examine(const std::string& device, double seconds) override {
    network_.info = declared_info();
    examine_in_fork(network_, device, seconds);
    NetworkInfo& info = network_.info;
    if (info.blocks.empty()) {
      info.blocks = {"root"};
    } else {
      info.registries.push_back({"hookchain", {{Feature::pre, Feature::post}, {}}});
    }
    info.modules = {info.blocks.begin(), info.blocks.end()};
    is_examined_ = true;
  }

  void start(const std::string& device) override { network_.device = open_device(device); }

  std::unique_ptr<StatementSubject> build_network(const std::string& /*name*/) override {
    return std::make_unique<NetworkSubject>(network_);
  }

 private:
  [[nodiscard]] NetworkInfo declared_info() const {
    // LibTorch's copy of a module has no hooks, so a copy would not be the same model.
    NetworkInfo info{.blocks = {"root"}, .can_clone = false};
    for (const auto& [name, toggle] : network_.declared.toggles)
      info.toggles.push_back(describe(name, toggle));
    for (const auto& [name, call] : network_.declared.calls) {
      check_name(name);
      info.calls.push_back({name});
    }
    return info;
  }

  ExaminedNetwork network_;
  bool is_examined_ = false;
};

}  // namespace

std::unique_ptr<Library> detail::network_library(Network<AnyModel> network) {
  return std::make_unique<NetworkLibrary>(std::move(network));
}

}  // namespace hookproof
