// One program's model of a network in C++.
#pragma once

#include <torch/optim/optimizer.h>

#include <map>
#include <string>
#include <vector>

#include "hookproof/network.h"
#include "properties/subjects/network/compare.h"
#include "properties/subjects/network/probes.h"
#include "properties/subjects/torch_common/delay.h"

namespace hookproof {

/// A declaration, and what examine() has measured on it.
struct ExaminedNetwork {
  /// Whether a toggle limits what the accelerator may hold.
  [[nodiscard]] bool counts_memory() const;

  Network<detail::AnyModel> declared;
  NetworkInfo info{};
  /// The buffers that calls update.
  Words updated{};
  /// The accelerator, or the only device if no toggle moves the model.
  c10::Device device = c10::kCPU;
  /// For a network that takes a tree: builds it from a program's modules.
  std::function<detail::AnyModel(const std::vector<Module>&)> build_tree{};
};

/// Returns the parameters and the buffers by their paths.
std::map<std::string, at::Tensor> tensors_of(const torch::nn::Module& root);
/// Returns each parameter once, even if it has several names.
std::vector<at::Tensor> untied_parameters(const torch::nn::Module& root);
/// A plain sum would have no gradient through a softmax or a normalisation.
at::Tensor weighted_sum(const at::Tensor& output);
/// Makes random weights, inputs and dropout come out the same in the twin.
void seed(const std::string& name);
/// Whether the line gives the tensors new memory, which would not be fit for training if it were
/// made under InferenceMode.
bool replaces_tensors(const Statement& line);

class NetworkSubject : public StatementSubject {
 public:
  /// The model is built at the first line, so that a failure there is a finding.
  explicit NetworkSubject(const ExaminedNetwork& network, std::vector<Module> tree = {})
      : network_(network), tree_(std::move(tree)) {}

  bool perform(const Statement& line, ModuleId module, Observations& observations) override;
  void close(Observations& observations) override;
  std::shared_ptr<const Tensors> take_tensors(bool /*condenses*/) override { return results_; }
  void compare(const Tensors& twin, Tolerance tolerance, Observations& expected,
               Observations& actual) override;

  torch::nn::Module& root();
  [[nodiscard]] std::string refusal() const override { return refusal_; }
  [[nodiscard]] const Results& results() const { return *results_; }
  [[nodiscard]] bool can_disable(const std::string& toggle) const { return !!on_.at(toggle); }

 private:
  [[nodiscard]] c10::Device device() const;
  [[nodiscard]] c10::Device home() const;
  [[nodiscard]] bool is_moved_by_a_toggle() const;
  /// Performs `enable`, `imitate` or `disable`. Returns false after a refusal.
  bool switch_toggle(NetworkLine kind, const Statement& line);
  bool cycle(const Statement& line, Observations& observations);
  [[nodiscard]] detail::AnyModel build() const;
  /// Returns false if the line is performed outside InferenceMode.
  [[nodiscard]] bool is_inferred(const Statement& line) const;
  bool perform_in_mode(const Statement& line, Observations& observations);

  // These are in training.cpp.
  /// Returns false if the line is refused.
  bool perform_in_loop(const Statement& line, Observations& observations);
  torch::optim::Optimizer& optimizer();
  void forward(const Statement& line, Observations& observations);
  void backward();
  void step(const Statement& line, Observations& observations);
  bool resume();
  void keep_gradients();

  // These are in edits.cpp.
  void fit(const Statement& line, Observations& observations);
  void note_displacement();
  void write(const Statement& line);
  void read();
  void copy();
  void load();
  void save();
  void place(const Statement& line);
  /// Returns false if the move is refused.
  bool convert(const std::string& target);
  /// Returns a new model that is where this one would be without its toggles, and has its type.
  [[nodiscard]] detail::AnyModel build_alike() const;
  /// Keeps the tensors of a model that should be as this one is, with `prefix` before their names.
  void keep_tensors(const std::string& kind, const torch::nn::Module& other,
                    const std::string& prefix = "");
  void copy_in_two_threads(const Statement& line);

  void run(const Statement& line, Observations& observations);
  void raise(const Statement& line, Observations& observations);
  void repeat(const Statement& line, Observations& observations);
  std::vector<at::Tensor> call(const Statement& line, Observations& observations);
  /// Makes the two calls of an `overlap` or a `both`.
  void call_both(const Statement& line, Observations& observations);
  /// Calls the model in training mode, adds to its gradients, and returns its outputs.
  std::vector<at::Tensor> backpropagate(const Statement& line, Observations& observations);
  void train(const Statement& line, Observations& observations);
  void conclude(const std::string& name, const std::vector<at::Tensor>& outputs,
                Observations& observations);
  void inspect();
  void renew();
  /// Returns false if `work` did, which means that it was refused.
  bool look_for_growth(const std::function<bool()>& work, const std::string& what,
                       Observations& observations);

  const ExaminedNetwork& network_;
  std::vector<Module> tree_;
  detail::AnyModel model_;
  std::map<std::string, WatchedBlock> blocks_;
  std::map<std::string, hookchain::Handle> probes_;
  std::map<std::string, Disable> on_;
  /// The lines that enabled the toggles that are on, oldest first.
  std::vector<Statement> enabling_;
  std::unique_ptr<torch::optim::Optimizer> optimizer_;
  /// The losses that await a backward pass.
  std::vector<at::Tensor> losses_;
  bool is_placed_ = false;
  /// The type that a `to` line has given the model.
  std::optional<at::ScalarType> type_;
  /// Since the model last had no toggle, one has kept a weight away from where `to` had put it.
  bool is_displaced_ = false;
  /// The word of the latest `inference` line.
  std::string inference_ = "off";
  int writes_ = 0;
  Delays delays_;
  /// What the device held before the model was built.
  std::int64_t bytes_before_ = 0;
  std::string refusal_;
  std::shared_ptr<Results> results_;
  /// The latest call of a `repeat` whose results differed from those of its first call.
  std::optional<Results> unlike_first_;
};

}  // namespace hookproof
