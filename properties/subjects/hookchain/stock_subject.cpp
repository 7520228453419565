#include "properties/subjects/hookchain/stock_subject.h"

#include <c10/util/ScopeExit.h>

#include <map>

#include "hookchain/hookchain.h"
#include "properties/subjects/hookchain/stock_networks.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

using hookchain::Selection;
using torch::Tensor;
using Modules = std::vector<std::shared_ptr<torch::nn::Module>>;

std::string digest_of(const Tensor& tensor) {
  const Tensor host = tensor.detach().cpu().contiguous();
  if (host.isnan().any().item<bool>()) return "not a number";
  std::ostringstream text;
  text << std::hex << digest({static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
  return text.str();
}

/// Returns a selection of these modules, without duplicates.
Selection select(const Modules& modules) {
  std::vector<Selection::Item> items;
  for (const auto& module : modules) {
    const auto is_it = [&](const auto& item) { return &item.hooks->module() == module.get(); };
    if (std::any_of(items.begin(), items.end(), is_it)) continue;
    items.push_back(*hookchain::select(*module, "").begin());
  }
  return Selection(std::move(items));
}

class StockSubject : public StatementSubject {
 public:
  StockSubject(const std::vector<Module>& modules, torch::Device device, Offloader offloader)
      : modules_(modules),
        device_(device),
        offloader_(std::move(offloader)),
        baseline_(look_at_memory(device).value_or(DeviceMemory{}).live),
        network_(build_network(modules)) {
    take_race();
  }

  bool perform(const Statement& line, ModuleId module, Observations& observations) override {
    const torch::NoGradGuard no_grad;
    const std::string_view keyword = line.syntax().keyword;
    if (keyword.starts_with("enable")) enable(line);
    if (keyword.starts_with("disable")) hookchain::Tree(network_.root).remove(hook_name(line));
    if (keyword == "place") network_.root->to(inputs_ = device_);
    if (keyword == "omit") network_.route->omitted.insert(module);
    if (keyword == "reenter") network_.route->reentered.insert(module);
    if (keyword == "raise") network_.route->raising.insert(module);
    if (keyword == "run") run(line, observations);
    if (keyword == "inspect") inspect(observations);
    return true;
  }

  void close(Observations& observations) override {
    network_ = {};
    const auto memory = look_at_memory(device_);
    if (!memory || memory->live <= baseline_) return;
    observations.push_back(
        {"leak", "on the device", std::to_string(memory->live - baseline_) + " bytes"});
  }

 private:
  static std::string_view hook_name(const Statement& line) {
    return line.is("disable groups") ? "offload" : line.syntax().keyword.substr(8);
  }

  void enable(const Statement& line) {
    const Selection all = select(network_.root->modules());
    if (line.is("enable align")) align(line);
    if (line.is("enable cast")) hookchain::cast_layers(all, torch::kBFloat16);
    if (line.is("enable cache")) hookchain::first_block_cache(select(network_.blocks));
    if (line.is("enable skip")) {
      select({network_.blocks.at(line.number("block"))})
          .add("skip", std::make_shared<hookchain::Skip>());
    }
    if (!line.is("enable groups")) return;
    if (offloader_) return void(offloader_(all, device_));
    hookchain::offload_groups(*all.begin()->hooks, line.has("leaf") ? all : select(network_.blocks),
                              device_, {line.number("size"), line.has("stream")});
  }

  /// With `mixed` or `split`, every second child of the root gets its own align_devices() call.
  void align(const Statement& line) {
    const hookchain::AlignOptions options{.offload = line.has("offload")};
    const auto spelled = [&](bool by_type) {
      return by_type ? torch::Device(device_.type()) : device_;
    };
    const bool by_type = line["spelling"] == "type";
    Modules rest = network_.root->modules();
    for (std::size_t i = 1; i < network_.blocks.size(); i += 2) {
      if (!line.has("mixed") && !line.has("split")) break;
      const Modules apart = network_.blocks[i]->modules();
      std::erase_if(rest,
                    [&](const auto& module) { return std::ranges::count(apart, module) > 0; });
      hookchain::align_devices(
          select(apart), line.has("split") ? other_device(device_) : spelled(!by_type), options);
    }
    hookchain::align_devices(select(rest), spelled(by_type), options);
  }

  /// Runs all the steps of one generation and then resets the hooks, as a diffusion pipeline does.
  void run(const Statement& line, Observations& observations) {
    look_at_memory(device_);
    std::exception_ptr thrown;
    const hookchain::Tree tree(network_.root);
    try {
      for (std::size_t step = 0; step < line.number("steps"); ++step) {
        for (const bool other_branch : {false, true}) {
          if (other_branch && !line.has("guided")) continue;
          const hookchain::ContextScope scope(tree, {other_branch ? "uncond" : "cond"});
          network_.route->reversed = line.has("reversed") && step % 2 == 0;
          take_step(step, other_branch, observations);
        }
      }
    } catch (...) {
      thrown = std::current_exception();
    }
    tree.reset();
    if (const auto memory = look_at_memory(device_)) {
      const auto weights = [&](std::int64_t bytes) {
        return std::to_string((bytes - baseline_) / network_.unit);
      };
      observations.push_back({"peak", "count of weights on the device", weights(memory->peak)});
      observations.push_back({"idle", "count of weights on the device", weights(memory->live)});
    }
    if (thrown) std::rethrow_exception(thrown);
  }

  void take_step(std::size_t step, bool other_branch, Observations& observations) {
    const std::string about = "of step " + std::to_string(step + 1) + (other_branch ? "b" : "");
    Route& route = *network_.route;
    const auto report = c10::make_scope_exit([&] {
      if (!route.unready.empty())
        observations.insert(observations.begin(), {"unready", "weight", route.unready});
      if (auto race = take_race(); !race.empty())
        observations.insert(observations.begin(), {"race", "", race});
      route = {};
    });
    const Tensor output = network_.call(step_input(modules_, step, other_branch).to(inputs_));
    observations.push_back({"path", about, route.path});
    observations.push_back({"device", about, c10::Join(" ", route.devices)});
    observations.push_back({"output", about, digest_of(output)});
  }

  void inspect(Observations& observations) const {
    std::map<const void*, std::string> owners;
    for (const auto& tensors :
         {network_.root->named_parameters(), network_.root->named_buffers()}) {
      for (const auto& item : tensors) {
        const Tensor& tensor = item.value();
        const auto [owner, is_first] = owners.try_emplace(tensor.const_data_ptr(), item.key());
        observations.push_back(
            {"weight", item.key(),
             is_first ? c10::str(tensor.dtype(), " ", digest_of(tensor), " on ", tensor.device())
                      : "tied to " + owner->second});
      }
    }
  }

  std::vector<Module> modules_;
  torch::Device device_;
  Offloader offloader_;
  std::int64_t baseline_;
  StockNetwork network_;
  torch::Device inputs_ = torch::kCPU;
};

}  // namespace

Words stock_words() {
  return {"linear",       "sequential",    "transformer",  "sharing",       "ties",
          "place",        "enable align",  "offload",      "spelling=type", "mixed",
          "split",        "enable groups", "leaf",         "size",          "stream",
          "enable cast",  "enable cache",  "enable skip",  "disable align", "disable groups",
          "disable cast", "disable cache", "disable skip", "omit",          "reenter",
          "raise",        "run",           "steps",        "guided",        "reversed",
          "inspect"};
}

std::unique_ptr<StatementSubject> make_stock_subject(const std::vector<Module>& modules,
                                                     c10::Device device, Offloader offloader) {
  return std::make_unique<StockSubject>(modules, device, std::move(offloader));
}

}  // namespace hookproof
