#include "properties/subjects/network/examine.h"

#include <ATen/ATen.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <ctime>
#include <iostream>
#include <sstream>

#include "hookchain/select.h"
#include "properties/engine/subject/fork.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

/// The fork answers in lines of its output that begin with this, then a key and a value.
constexpr std::string_view answer = "hookproof measured ";
constexpr std::size_t most_blocks = 5;

void tell(std::string_view key, const std::string& value) {
  std::cout << '\n' << answer << key << ' ' << value << '\n' << std::flush;
}

Observations differences(const Results& one, const Results& other) {
  Observations expected;
  Observations actual;
  find_differences(one, other, {}, expected, actual);
  return actual;
}

class Examination {
 public:
  Examination(ExaminedNetwork& network, double seconds) : network_(network), seconds_(seconds) {}

  void run() {
    for (const CallInfo& call : network_.info.calls) examine_call(call.name);
    for (const ToggleInfo& toggle : network_.info.toggles) examine_toggle(toggle);
    for (const std::string& path : network_.declared.blocks) tell("block", path);
    if (network_.declared.blocks.empty()) choose_blocks();
    tell("seconds", std::to_string(2 * slowest_));
  }

 private:
  [[nodiscard]] bool is_checked() const { return network_.info.name.empty(); }

  /// Performs a line, and throws std::invalid_argument if it is refused.
  Results step(NetworkSubject& subject, std::string_view keyword,
               std::initializer_list<std::string> operands = {}) {
    tell("step", std::string(keyword) + (operands.size() > 0 ? " " + *operands.begin() : ""));
    alarm(static_cast<unsigned>(std::ceil(seconds_)));
    const std::clock_t began = std::clock();
    Observations unused;
    if (!subject.perform(network_line(keyword, operands), 0, unused))
      throw std::invalid_argument(subject.refusal());
    slowest_ = std::max(slowest_, static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC);
    return subject.results();
  }

  /// Makes the call on two builds, and tells of the buffers that it updates.
  Results call_twice(std::string_view keyword, const std::string& name) {
    NetworkSubject one(network_);
    NetworkSubject other(network_);
    const Results before = step(one, "inspect");
    if (&one.root() == &other.root())
      reject("`build` returned the same model twice. Make a new one each time.");
    Results results = step(one, keyword, {name});
    for (const Observation& seen : differences(results, step(other, keyword, {name}))) {
      reject("two builds disagree in `" + std::string(keyword) + " " + name + "`: the " +
             seen.kind + " " + seen.about + " was " + seen.value +
             ". hookproof seeds LibTorch. Seed or remove any other randomness.");
    }
    Results after = step(one, "inspect");
    std::size_t bytes = 0;
    for (const auto& [path, tensor] : after.tensors["weight"]) {
      bytes += tensor.nbytes();
      if (tensor.equal(before.tensors.at("weight").at(path))) continue;
      tell("updated", path);
      tell(keyword == "run" ? "updates_when_run" : "updates_when_trained", name);
    }
    if (after.texts["hooks"] != before.texts.at("hooks")) tell("installs_hooks", name);
    tell("megabytes", std::to_string(2 * bytes >> 20U));
    return results;
  }

  void examine_call(const std::string& name) {
    if (call_twice("run", name).tensors["output"].empty())
      reject("the call " + name + " returns nothing to compare. Return at least one tensor.");
    if (std::ranges::any_of(network_.info.toggles, &ToggleInfo::moves)) {
      NetworkSubject placed(network_);
      step(placed, "place");
      step(placed, "run", {name});
    }
    Results trained;
    try {
      trained = call_twice("train", name);
    } catch (const c10::Error&) {  // Many models cannot be trained through one of their calls.
      tell("untrainable", name);
    }
    const auto is_there = [](const auto& named) { return named.second.defined(); };
    if (std::ranges::any_of(trained.tensors["gradient"], is_there)) tell("has_gradient", name);
  }

  /// Returns each call's results with what the toggle needs, and with the toggle if `is_on`.
  std::vector<Results> results_with(const ToggleInfo& toggle, bool is_on) {
    NetworkSubject subject(network_);
    for (const ToggleInfo* each : network_.info.with_needs(toggle)) {
      if (each != &toggle || is_on) step(subject, "enable", {each->name});
    }
    if (is_on && !subject.can_disable(toggle.name)) tell("one_way", toggle.name);
    if (!is_checked()) return {};
    if (!is_on && toggle.moves) step(subject, "place");
    std::vector<Results> results;
    for (const CallInfo& call : network_.info.calls) {
      results.push_back(step(subject, "run", {call.name}));
      if (toggle.trains) results.push_back(step(subject, "train", {call.name}));
    }
    return results;
  }

  /// A skipped block still draws random numbers for its dropout, and a deleted one does not.
  void compare_draws(const ToggleInfo& toggle, const std::string& use, const std::string& call) {
    const auto next_draw = [&](std::string_view keyword) {
      NetworkSubject subject(network_);
      for (const ToggleInfo* each : network_.info.with_needs(toggle))
        step(subject, each == &toggle ? keyword : "enable", {each->name});
      if (toggle.moves && keyword == "imitate") step(subject, "place");
      step(subject, use, {call});
      return at::rand({}).item<float>() + at::rand({}, network_.device).item<float>();
    };
    if (next_draw("enable") != next_draw("imitate"))
      tell("unlike_reference", toggle.name + " " + use + " " + call);
  }

  void examine_toggle(const ToggleInfo& toggle) {
    const auto agree = [](const Results& a, const Results& b) { return differences(a, b).empty(); };
    try {
      const std::vector<Results> with = results_with(toggle, true);
      working_.push_back(&toggle);
      if (!is_checked()) return;
      for (const CallInfo& call : network_.info.calls) {
        if (toggle.has_reference) compare_draws(toggle, "run", call.name);
        if (toggle.has_reference && toggle.trains) compare_draws(toggle, "train", call.name);
      }
      if (!toggle.changes_output || !std::ranges::equal(with, results_with(toggle, false), agree))
        return;
    } catch (const std::invalid_argument& error) {
      if (!is_checked()) return;
      reject("the toggle " + toggle.name + " is refused on a fresh build, so it would never be " +
             "checked. Correct it, or say what it needs.\n\n" + error.what());
    } catch (const std::exception&) {
      return;  // The search will report it.
    }
    reject("the toggle " + toggle.name + " has changes_output, but changes no call's result, so " +
           "the twin would hide a feature that does nothing. Make it do something.");
  }

  /// Whether all that worked still does with hooks on the network's blocks. Code that asks a
  /// Sequential for a child by its type does not, once the child has hooks.
  bool still_works() {
    try {
      NetworkSubject subject(network_);
      for (const CallInfo& call : network_.info.calls) step(subject, "run", {call.name});
      for (const ToggleInfo* toggle : working_) results_with(*toggle, true);
    } catch (const std::exception&) {
      return false;
    }
    return true;
  }

  /// Chooses the outermost modules that can have hooks.
  void choose_blocks() {
    auto paths = NetworkSubject(network_).root().named_modules().keys();
    const auto depth = [](const std::string& path) { return std::ranges::count(path, '.'); };
    std::ranges::stable_sort(paths, {}, depth);
    std::vector<std::string>& blocks = network_.info.blocks;
    blocks.clear();
    network_.info.registries.emplace_back();
    for (const std::string& path : paths) {
      if (blocks.size() == most_blocks) break;
      blocks.push_back(path.empty() ? "root" : path);
      if (still_works()) {
        tell("block", blocks.back());
      } else {
        blocks.pop_back();
      }
    }
  }

  ExaminedNetwork& network_;
  double seconds_;
  double slowest_ = 0;
  /// The toggles that work alone.
  std::vector<const ToggleInfo*> working_;
};

void take_answer(ExaminedNetwork& network, const std::string& key, const std::string& value) {
  NetworkInfo& info = network.info;
  const auto leave_out = [&](const std::string& part) {
    info.not_compared += (info.not_compared.empty() ? "" : "; ") + part;
  };
  for (CallInfo& call : info.calls) {
    if (call.name != value) continue;
    call.has_gradient |= key == "has_gradient";
    call.updates_when_run |= key == "updates_when_run";
    call.updates_when_trained |= key == "updates_when_trained";
    call.installs_hooks |= key == "installs_hooks";
  }
  for (ToggleInfo& toggle : info.toggles) {
    toggle.can_disable &= key != "one_way" || toggle.name != value;
    if (key != "unlike_reference" || !value.starts_with(toggle.name + " ")) continue;
    const std::string use = value.substr(toggle.name.size() + 1);
    toggle.unlike_reference.insert(use);
    leave_out("`" + use + "` with the reference of " + toggle.name +
              ", which draws other random numbers");
  }
  if (key == "untrainable" && info.name.empty())
    leave_out("the gradients of " + value + ", since training through it throws");
  if (key == "failed") leave_out(value);
  if (key == "updated") network.updated.insert(value);
  if (key == "block") info.blocks.push_back(value);
  if (key == "seconds") info.seconds = std::stod(value);
  if (key == "megabytes") info.megabytes = std::stoul(value);
}

}  // namespace

void reject(const std::string& cause) {
  throw EnvironmentError("the network's declaration is wrong: " + cause);
}

void examine_in_fork(ExaminedNetwork& network, const std::string& device, double seconds) {
  constexpr int rejected = 3;
  const auto [status, output] = run_in_fork([&] {
    try {
      network.device = open_device(device);
      Examination(network, seconds).run();
      return 0;
    } catch (const std::exception& error) {
      std::cout << error.what();
      return dynamic_cast<const EnvironmentError*>(&error) ? rejected : 1;
    }
  });
  network.info.blocks.clear();
  std::string latest_step;
  std::string said;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(answer)) {
      said += (said.empty() ? "" : "\n") + line;
      continue;
    }
    const std::size_t space = line.find(' ', answer.size());
    const std::string key = line.substr(answer.size(), space - answer.size());
    if (key == "step") latest_step = line.substr(space + 1);
    take_answer(network, key, line.substr(space + 1));
    said.clear();
  }
  if (status == 0) return;
  if (!network.info.name.empty())
    return take_answer(network, "failed",
                       "all that needs measuring, since `" + latest_step + "` failed");
  if (status == rejected) throw EnvironmentError(said);
  const char* how = status == -SIGALRM ? "did not end. If it is only slow, raise --hang-seconds."
                    : status < 0       ? "crashed."
                                       : "threw. Every call must work there, also on `device`.";
  reject((latest_step == "inspect" ? "`build`" : "`" + latest_step + "` on a fresh build") + " " +
         how + "\n\n" + said);
}

}  // namespace hookproof
