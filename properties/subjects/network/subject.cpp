#include "properties/subjects/network/subject.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>
#include <malloc.h>
#include <torch/utils.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "hookchain/select.h"
#include "hookchain/tree.h"
#include "properties/subjects/network/threads.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

/// Something has leaked only if it grows with each of this many repeats. A cache fills up sooner.
constexpr int repeats = 32;
/// The allocator's own count varies by less than this from one repeat to the next.
constexpr std::int64_t heap_noise_bytes = 65536;

const Toggle<detail::AnyModel>& toggle_of(const ExaminedNetwork& network, const std::string& name) {
  return std::ranges::find_if(network.declared.toggles,
                              [&](const auto& named) { return named.first == name; })
      ->second;
}

Chosen chosen_in(const Statement& line, const ToggleOptions& options) {
  Chosen chosen;
  for (const auto& [name, choices] : options.choices) chosen[name] = choices.front();
  for (const std::string_view word : split(line["options"])) {
    const std::size_t equals = word.find('=');
    chosen[std::string(word.substr(0, equals))] = word.substr(equals + 1);
  }
  return chosen;
}

c10::Device home_of(const ExaminedNetwork& network) {
  return std::ranges::any_of(network.info.toggles, &ToggleInfo::moves) ? c10::kCPU : network.device;
}

std::int64_t live_bytes(c10::Device device) {
  return look_at_memory(device).value_or(DeviceMemory{}).live;
}

/// Until the result is destroyed, new tensors have that type, so that the calls' inputs do.
auto in_type(std::optional<at::ScalarType> type) {
  const auto usual = c10::get_default_dtype();
  if (type) c10::set_default_dtype(c10::scalarTypeToTypeMeta(*type));
  return c10::make_scope_exit([usual] { c10::set_default_dtype(usual); });
}

/// Returns a line for each hooked module and for each hook.
std::string hooks_of(torch::nn::Module& root) {
  return (std::ostringstream() << hookchain::Tree(root.shared_from_this())).str();
}

void keep_outputs(Results& results, const std::string& call, const std::vector<at::Tensor>& all) {
  auto& named = results.tensors["output"];
  for (const at::Tensor& output : all)
    named.emplace(c10::str(call, '[', named.size(), ']'), kept(output));
}

}  // namespace

at::Tensor weighted_sum(const at::Tensor& output) {
  const at::Tensor real = output.is_complex() ? at::view_as_real(output) : output.to(at::kFloat);
  const at::Tensor weights = at::arange(real.numel()).remainder(1009).cos().reshape(real.sizes());
  return (at::where(real.isfinite(), real, 0) * weights.to(real.device())).sum();
}

std::map<std::string, at::Tensor> tensors_of(const torch::nn::Module& root) {
  std::map<std::string, at::Tensor> tensors;
  for (const auto& named : {root.named_parameters(), root.named_buffers()}) {
    for (const auto& item : named) tensors[item.key()] = item.value();
  }
  return tensors;
}

void seed(const std::string& name) {
  const std::size_t number = std::hash<std::string>()(name);
  torch::manual_seed(number);
  if (!at::isPrivateUse1HooksRegistered()) return;
  at::Generator(at::globalContext().defaultGenerator(c10::kPrivateUse1)).set_current_seed(number);
}

bool replaces_tensors(const Statement& line) {
  return line.is(NetworkLine::to) || line.is(NetworkLine::load) || line.is(NetworkLine::place) ||
         line["by"] == "set-data" || line["by"] == "load";
}

bool ExaminedNetwork::counts_memory() const {
  return std::ranges::any_of(declared.toggles,
                             [](const auto& named) { return named.second.options.most_bytes > 0; });
}

detail::AnyModel NetworkSubject::build() const {
  return tree_.empty() ? network_.declared.build() : network_.build_tree(tree_);
}

torch::nn::Module& NetworkSubject::root() {
  if (model_.root) return *model_.root;
  take_race();
  bytes_before_ = live_bytes(network_.device);
  seed("");
  model_ = build();
  if (!model_.root) throw std::runtime_error("`build` returned no module");
  if (!home_of(network_).is_cpu()) model_.root->to(home_of(network_));
  std::set<const torch::nn::Module*> watched;  // A module of a tree may have two paths.
  for (const std::string& given :
       tree_.empty() ? network_.info.blocks : model_.root->named_modules().keys()) {
    if (network_.info.registries.empty()) break;
    const std::string path = given.empty() ? "root" : given;
    const auto hooks = hookchain::select(*model_.root, path == "root" ? "" : path).begin()->hooks;
    if (watched.insert(&hooks->module()).second) blocks_.try_emplace(path, path, hooks);
  }
  return *model_.root;
}

bool NetworkSubject::is_moved_by_a_toggle() const {
  return std::ranges::any_of(on_, [&](auto& on) { return network_.info.toggle(on.first)->moves; });
}

c10::Device NetworkSubject::home() const {
  return is_placed_ ? network_.device : home_of(network_);
}

c10::Device NetworkSubject::device() const {
  if (is_placed_ || is_moved_by_a_toggle()) return network_.device;
  if (network_.info.is_edited) return home();
  const auto weights = model_.root->parameters();
  return weights.empty() || weights[0].is_meta() ? home_of(network_) : weights[0].device();
}

bool NetworkSubject::perform(const Statement& line, ModuleId /*module*/,
                             Observations& observations) {
  const torch::AutoGradMode with_gradients(true);  // An earlier program may have left them off.
  results_ = std::make_shared<Results>();
  unlike_first_.reset();
  if (line["inference"] == "always") inference_ = "always";
  std::optional<c10::InferenceMode> inference;
  if (inference_ == "always") inference.emplace();
  root();
  if (!inference && is_inferred(line)) inference.emplace();
  return perform_in_mode(line, observations);
}

bool NetworkSubject::is_inferred(const Statement& line) const {
  using enum NetworkLine;
  const std::array training{train, fit, forward, backward, clip, step, clear};
  const bool trains = std::ranges::count(training, line.kind()) > 0 || line.has("steps");
  return inference_ == "on" && !trains && !replaces_tensors(line);
}

bool NetworkSubject::perform_in_mode(const Statement& line, Observations& observations) {
  if (line.syntax().is_edit || line.is(NetworkLine::load) || line.is(NetworkLine::step))
    note_displacement();
  switch (line.kind()) {
    case NetworkLine::enable:
    case NetworkLine::imitate:
    case NetworkLine::disable: return switch_toggle(line.kind(), line);
    case NetworkLine::cycle: return cycle(line, observations);
    case NetworkLine::probe:
      probes_[line["hook"]] = blocks_.at(line["module"]).add_probe(line["hook"]);
      break;
    case NetworkLine::unprobe: probes_.extract(line["hook"]).mapped().remove(); break;
    case NetworkLine::clone:
    case NetworkLine::swap: throw std::logic_error("the subject has said that it lacks this line");
    case NetworkLine::overlap:
    case NetworkLine::both: call_both(line, observations); break;
    case NetworkLine::raise: raise(line, observations); break;
    case NetworkLine::run: run(line, observations); break;
    case NetworkLine::repeat:
      if (line.has("steps")) return perform_in_loop(line, observations);
      repeat(line, observations);
      break;
    case NetworkLine::train: train(line, observations); break;
    case NetworkLine::fit: fit(line, observations); break;
    case NetworkLine::forward:
    case NetworkLine::backward:
    case NetworkLine::clip:
    case NetworkLine::step:
    case NetworkLine::clear:
    case NetworkLine::resume:
    case NetworkLine::forget: return perform_in_loop(line, observations);
    case NetworkLine::configure:  // A network in C++ has no switches.
    case NetworkLine::insist: break;
    case NetworkLine::inspect: inspect(); break;
    case NetworkLine::load: load(); break;
    case NetworkLine::save: save(); break;
    case NetworkLine::copy: copy(); break;
    case NetworkLine::overlap_copies: copy_in_two_threads(line); break;
    case NetworkLine::read: read(); break;
    case NetworkLine::write: write(line); break;
    case NetworkLine::to: return convert(line["target"]);
    case NetworkLine::mode: root().train(line["mode"] == "train"); break;
    case NetworkLine::inference: inference_ = line["inference"]; break;
    case NetworkLine::place: place(line); break;
    case NetworkLine::renew: renew(); break;
  }
  return true;
}

bool NetworkSubject::cycle(const Statement& line, Observations& observations) {
  const auto work = [&] {
    return switch_toggle(NetworkLine::enable, line) && switch_toggle(NetworkLine::disable, line);
  };
  return look_for_growth(work, "enable and disable of " + line["toggle"], observations);
}

void NetworkSubject::raise(const Statement& line, Observations& observations) {
  const torch::NoGradGuard no_grad;
  try {
    call(line, observations);
  } catch (const PlannedError&) {  // NOLINT(bugprone-empty-catch): the line has asked for it.
  }
}

void NetworkSubject::repeat(const Statement& line, Observations& observations) {
  const torch::NoGradGuard no_grad;
  const auto work = [&] {
    Results now;
    keep_outputs(now, line["call"], call(line, observations));
    Observations due;
    Observations seen;
    if (results_->tensors.empty()) *results_ = now;
    find_differences(*results_, now, {}, due, seen);
    if (!seen.empty()) unlike_first_ = std::move(now);
    return true;
  };
  look_for_growth(work, "call of " + line["call"], observations);
  for (int left = line.has("long") ? repeats : 0; left > 0; --left) work();
}

void NetworkSubject::run(const Statement& line, Observations& observations) {
  const torch::NoGradGuard no_grad;
  look_at_memory(network_.device);
  conclude(line["call"], call(line, observations), observations);
  if (on_.size() != 1 || optimizer_) return;  // A training loop holds tensors of its own.
  const std::int64_t most =
      toggle_of(network_, on_.begin()->first).options.most_bytes * (type_ == at::kDouble ? 2 : 1);
  const std::int64_t peak = look_at_memory(network_.device).value_or(DeviceMemory{}).peak;
  if (most == 0 || peak - bytes_before_ <= most) return;
  observations.push_back(
      {"more-memory", "",
       c10::str("the device held ", peak - bytes_before_, " bytes, where ", most, " are enough")});
}

bool NetworkSubject::switch_toggle(NetworkLine kind, const Statement& line) {
  const std::string& name = line["toggle"];
  const auto& toggle = toggle_of(network_, name);
  const c10::Device where = network_.info.toggle(name)->moves ? network_.device : device();
  seed(name);
  try {
    if (kind == NetworkLine::enable) {
      on_[name] = toggle.enable_with
                      ? toggle.enable_with(model_, where, chosen_in(line, toggle.options))
                      : toggle.enable(model_, where);
      enabling_.push_back(line);
    } else if (kind == NetworkLine::imitate) {
      toggle.reference(model_, where);
    } else {
      on_.at(name)();
      on_.erase(name);
      std::erase_if(enabling_, [&](const Statement& each) { return each["toggle"] == name; });
      is_placed_ = is_placed_ || network_.info.toggle(name)->stays_on_device;
      if (on_.empty()) is_displaced_ = false;
    }
  } catch (const std::invalid_argument& error) {
    refusal_ = error.what();
    return false;
  }
  return true;
}

std::vector<at::Tensor> NetworkSubject::call(const Statement& line, Observations& observations) {
  std::string raises_in;
  if (line.is(NetworkLine::raise))
    raises_in = line.has("in") ? line["in"] : network_.info.blocks.back();
  const bool is_reported =
      line.is(NetworkLine::run) || line.is(NetworkLine::train) || line.is(NetworkLine::forward);
  Observations unused;
  const bool is_delayed = network_.device.is_cuda() && is_moved_by_a_toggle();
  const auto on_entry = [this, is_delayed] {
    if (is_delayed) delays_.at_forward(network_.device);
  };
  std::vector<hookchain::ScopedHook> watches;
  watches.reserve(blocks_.size());
  for (auto& [path, block] : blocks_) {
    watches.push_back(
        block.watch(is_reported ? observations : unused, path == raises_in, on_entry));
  }
  seed(line["call"] + (line["inputs"] == "0" ? "" : line["inputs"]));
  const auto typed = in_type(type_);
  if (is_delayed) delays_.at_call(network_.device);
  const bool had_gradients = at::GradMode::is_enabled();
  auto outputs = network_.declared.calls.at(line["call"])(model_, device());
  if (is_reported) {
    const bool is_kept = at::GradMode::is_enabled() == had_gradients;
    results_->texts["process"]["gradient mode"] = is_kept ? "as it had been" : "switched";
    results_->texts["process"]["seed"] =
        std::to_string(at::detail::getDefaultCPUGenerator().current_seed());
  }
  return outputs;
}

void NetworkSubject::call_both(const Statement& line, Observations& observations) {
  const torch::NoGradGuard no_grad;
  const auto typed = in_type(type_);
  std::vector<at::Tensor> outputs;
  std::vector<at::Tensor> others;
  const auto calling = [this, where = device()](const std::string& name, auto& results) {
    return [this, where, &name, &results] {
      seed(name);
      results = network_.declared.calls.at(name)(model_, where);
    };
  };
  const auto first = calling(line["call"], outputs);
  const auto second = calling(line["other"], others);
  if (line.is(NetworkLine::overlap)) {
    overlap({first, line.number("first")}, {second, line.number("second")}, network_.device);
  } else {
    first();
    second();
  }
  outputs.insert(outputs.end(), others.begin(), others.end());
  conclude(line["call"] + " and " + line["other"], outputs, observations);
}

void NetworkSubject::conclude(const std::string& name, const std::vector<at::Tensor>& outputs,
                              Observations& observations) {
  keep_outputs(*results_, name, outputs);
  if (network_.device.is_cpu()) return;
  if (const std::string race = take_race(); !race.empty())
    observations.push_back({"race", "", race});
  for (const auto& [path, tensor] : tensors_of(root())) {
    if (tensor.device().type() != network_.device.type()) continue;
    const std::string seen = path + " was still on the accelerator after the call";
    return observations.push_back({"resident-parameter", "", seen});
  }
}

void NetworkSubject::inspect() {
  auto& texts = results_->texts;
  std::map<const void*, std::string> owners;
  for (const auto& [name, tensor] : tensors_of(root())) {
    const std::string& owner = owners.try_emplace(tensor.unsafeGetTensorImpl(), name).first->second;
    texts["tie"][name] = owner == name ? "not tied" : "tied to " + owner;
    texts["device"][name] = tensor.device().str();
    texts["type"][name] = c10::toString(tensor.scalar_type());
    texts["requires_grad"][name] = tensor.requires_grad() ? "true" : "false";
    results_->tensors["weight"][name] = tensor.is_meta() ? at::Tensor() : kept(tensor);
  }
  for (const auto& module : root().named_modules())
    texts["mode"][module.key().empty() ? "root" : module.key()] =
        (*module)->is_training() ? "training" : "eval";
  std::string hooks = "{" + hooks_of(root()) + "}";
  std::ranges::replace(hooks, '\n', ' ');
  texts["hooks"]["the model"] = hooks;
}

void NetworkSubject::renew() {
  const auto before = tensors_of(root());
  Observations unused;
  close(unused);
  const torch::NoGradGuard no_grad;
  for (const auto& [name, tensor] : tensors_of(root())) {
    if (network_.updated.contains(name)) tensor.copy_(before.at(name));
  }
}

bool NetworkSubject::look_for_growth(const std::function<bool()>& work, const std::string& what,
                                     Observations& observations) {
  const auto footprint = [&]() -> std::array<std::int64_t, 2> {
    const auto heap = mallinfo2();
    return {std::ranges::count(hooks_of(root()), '\n'),
            static_cast<std::int64_t>(heap.hblkhd + heap.uordblks) + live_bytes(network_.device)};
  };
  if (!work()) return false;  // The first time may set things up for good.
  const auto first = footprint();
  auto last = first;
  bool has_more_hooks = true;
  bool has_more_memory = true;
  for (int left = repeats; left > 0 && (has_more_hooks || has_more_memory); --left) {
    if (!work()) return false;
    const auto before = std::exchange(last, footprint());
    has_more_hooks = has_more_hooks && last[0] > before[0];
    has_more_memory = has_more_memory && last[1] - before[1] >= heap_noise_bytes;
  }
  if (has_more_hooks) observations.push_back({"more-hooks", "", "each " + what + " left a hook"});
  if (has_more_memory) {
    const auto seen =
        c10::str("each ", what, " kept ", (last[1] - first[1]) / repeats, " more bytes");
    observations.push_back({"more-memory", "", seen});
  }
  return true;
}

void NetworkSubject::close(Observations& observations) {
  const bool is_measured = model_.root && network_.counts_memory();
  probes_.clear();
  losses_.clear();
  optimizer_.reset();
  enabling_.clear();
  on_.clear();
  blocks_.clear();
  model_ = {};
  is_placed_ = false;
  const std::int64_t left = is_measured ? live_bytes(network_.device) - bytes_before_ : 0;
  if (left > 0)
    observations.push_back({"more-memory", "", c10::str(left, " bytes outlived the model")});
}

void NetworkSubject::compare(const Tensors& twin, Tolerance tolerance, Observations& expected,
                             Observations& actual) {
  find_differences(dynamic_cast<const Results&>(twin), *results_, tolerance, expected, actual);
  if (unlike_first_)
    find_differences(dynamic_cast<const Results&>(twin), *unlike_first_, tolerance, expected,
                     actual);
}

}  // namespace hookproof
