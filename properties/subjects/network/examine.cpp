#include "properties/subjects/network/examine.h"

#include <ATen/ATen.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <ctime>
#include <iostream>

#include "properties/engine/subject/fork.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

constexpr std::size_t most_blocks = 5;

/// Calls `visit` with each part of the fork's message: the latest step, and all that is measured.
void for_each_fact(ExaminedNetwork& network, std::string& step, const auto& visit) {
  const auto each = [&](auto&... facts) { (visit(facts), ...); };
  NetworkInfo& info = network.info;
  each(step, network.updated, info.blocks, info.not_compared, info.seconds, info.megabytes);
  for (CallInfo& call : info.calls)
    each(call.has_gradient, call.updates_when_run, call.updates_when_trained, call.installs_hooks);
  for (ToggleInfo& toggle : info.toggles)
    each(toggle.can_disable, toggle.is_never_disabled, toggle.unlike_reference,
         toggle.adds_weights);
}

/// A number travels as its bytes, and a text or a list as its size and then its items.
template <class Fact>
void put(std::string& message, const Fact& fact) {
  if constexpr (std::is_arithmetic_v<Fact>) {
    message.append(reinterpret_cast<const char*>(&fact), sizeof fact);
  } else {
    put(message, fact.size());
    for (const auto& item : fact) put(message, item);
  }
}

template <class Fact>
Fact take(std::string_view& message) {
  Fact fact{};
  if constexpr (std::is_arithmetic_v<Fact>) {
    message.copy(reinterpret_cast<char*>(&fact), sizeof fact);
    message.remove_prefix(sizeof fact);
  } else {
    for (auto left = take<std::size_t>(message); left > 0; --left)
      fact.insert(fact.end(), take<typename Fact::value_type>(message));
  }
  return fact;
}

void leave_out(NetworkInfo& info, const std::string& part) {
  info.not_compared += (info.not_compared.empty() ? "" : "; ") + part;
}

Observations differences(const Results& one, const Results& other) {
  Observations expected;
  Observations actual;
  find_differences(one, other, {}, expected, actual);
  return actual;
}

/// Fills in the fork's copy of the network.
class Examination {
 public:
  Examination(ExaminedNetwork& network, double seconds, const SharedFile& messages)
      : network_(network), seconds_(seconds), messages_(messages) {}

  void run() {
    for (CallInfo& call : network_.info.calls) examine_call(call);
    for (ToggleInfo& toggle : network_.info.toggles) examine_toggle(toggle);
    network_.info.blocks = network_.declared.blocks;
    if (network_.info.blocks.empty()) choose_blocks();
    network_.info.seconds = 2 * slowest_;
  }

  /// This is done before each step too, because the step may crash or hang.
  void send_facts() {
    std::string message;
    for_each_fact(network_, step_, [&](const auto& fact) { put(message, fact); });
    messages_.send(message);
  }

 private:
  [[nodiscard]] bool is_checked() const { return network_.info.name.empty(); }

  /// Performs a line, and throws std::invalid_argument if it is refused.
  Results step(NetworkSubject& subject, std::string_view keyword,
               std::initializer_list<std::string> operands = {}) {
    step_ = std::string(keyword) + (operands.size() > 0 ? " " + *operands.begin() : "");
    send_facts();
    discard_output();
    alarm(static_cast<unsigned>(std::ceil(seconds_)));
    const std::clock_t began = std::clock();
    Observations unused;
    if (!subject.perform(network_line(keyword, operands), 0, unused))
      throw std::invalid_argument(subject.refusal());
    slowest_ = std::max(slowest_, static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC);
    return subject.results();
  }

  /// Makes the call on two builds, and notes the buffers that it updates.
  Results call_twice(std::string_view keyword, CallInfo& call) {
    const std::string& name = call.name;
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
      network_.updated.insert(path);
      (keyword == "run" ? call.updates_when_run : call.updates_when_trained) = true;
    }
    if (after.texts["hooks"] != before.texts.at("hooks")) call.installs_hooks = true;
    network_.info.megabytes = 2 * bytes >> 20U;
    return results;
  }

  void examine_call(CallInfo& call) {
    const std::string& name = call.name;
    if (call_twice("run", call).tensors["output"].empty())
      reject("the call " + name + " returns nothing to compare. Return at least one tensor.");
    if (std::ranges::any_of(network_.info.toggles, &ToggleInfo::moves)) {
      NetworkSubject placed(network_);
      step(placed, "place");
      step(placed, "run", {name});
    }
    Results trained;
    try {
      trained = call_twice("train", call);
    } catch (const c10::Error&) {  // Many models cannot be trained through one of their calls.
      if (is_checked())
        leave_out(network_.info, "the gradients of " + name + ", since training through it throws");
    }
    const auto is_there = [](const auto& named) { return named.second.defined(); };
    call.has_gradient = std::ranges::any_of(trained.tensors["gradient"], is_there);
  }

  /// Returns each call's results with what the toggle needs, and with the toggle if `is_on`.
  std::vector<Results> results_with(ToggleInfo& toggle, bool is_on) {
    NetworkSubject subject(network_);
    const auto names = [&] { return subject.root().named_parameters().keys(); };
    for (const ToggleInfo* each : network_.info.with_needs(toggle)) {
      if (each == &toggle && !is_on) break;
      const auto before = names();
      step(subject, "enable", {each->name});
      if (each == &toggle) toggle.adds_weights = !std::ranges::is_permutation(before, names());
    }
    if (is_on && !subject.can_disable(toggle.name)) toggle.can_disable = false;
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
  void compare_draws(ToggleInfo& toggle, const std::string& use, const std::string& call) {
    const auto next_draw = [&](std::string_view keyword) {
      NetworkSubject subject(network_);
      for (const ToggleInfo* each : network_.info.with_needs(toggle))
        step(subject, each == &toggle ? keyword : "enable", {each->name});
      if (toggle.moves && keyword == "imitate") step(subject, "place");
      step(subject, use, {call});
      return at::rand({}).item<float>() + at::rand({}, network_.device).item<float>();
    };
    if (next_draw("enable") == next_draw("imitate")) return;
    const auto is_it = [&](const auto& named) { return named.first == toggle.name; };
    if (!std::ranges::find_if(network_.declared.toggles, is_it)->second.options.other_draws) {
      throw EnvironmentError(
          "the toggle " + toggle.name + " draws other random numbers than its reference in `" +
          use + " " + call +
          "`, so the two cannot be compared. If that is meant, set other_draws.");
    }
    toggle.unlike_reference.insert(use + " " + call);
    leave_out(network_.info, "`" + use + " " + call + "` with the reference of " + toggle.name +
                                 ", which draws other random numbers");
  }

  /// Whether the toggle's `disable` is refused on a fresh build.
  bool is_kept_on(const ToggleInfo& toggle, bool after_a_call) {
    NetworkSubject subject(network_);
    for (const ToggleInfo* each : network_.info.with_needs(toggle))
      step(subject, "enable", {each->name});
    if (after_a_call) step(subject, "run", {network_.info.calls.front().name});
    Observations unused;
    return !subject.perform(network_line("disable", {toggle.name}), 0, unused);
  }

  void examine_toggle(ToggleInfo& toggle) {
    const auto agree = [](const Results& a, const Results& b) { return differences(a, b).empty(); };
    try {
      const std::vector<Results> with = results_with(toggle, true);
      working_.push_back(&toggle);
      if (!is_checked()) return;
      toggle.is_never_disabled =
          toggle.can_disable && is_kept_on(toggle, false) && is_kept_on(toggle, true);
      for (const CallInfo& call : network_.info.calls) {
        if (toggle.has_reference) compare_draws(toggle, "run", call.name);
        if (toggle.has_reference && toggle.trains) compare_draws(toggle, "train", call.name);
      }
      if (!toggle.changes_output || !std::ranges::equal(with, results_with(toggle, false), agree))
        return;
    } catch (const EnvironmentError&) {
      throw;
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
      for (ToggleInfo* toggle : working_) results_with(*toggle, true);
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
    network_.info.registries.emplace_back();
    for (const std::string& path : paths) {
      if (blocks.size() == most_blocks) break;
      blocks.push_back(path.empty() ? "root" : path);
      if (!still_works()) blocks.pop_back();
    }
  }

  ExaminedNetwork& network_;
  double seconds_;
  const SharedFile& messages_;
  std::string step_;
  double slowest_ = 0;
  /// The toggles that work alone.
  std::vector<ToggleInfo*> working_;
};

}  // namespace

void reject(const std::string& cause) {
  throw EnvironmentError("the network's declaration is wrong: " + cause);
}

void examine_in_fork(ExaminedNetwork& network, const std::string& device, double seconds) {
  constexpr int rejected = 3;
  const SharedFile messages;
  network.info.blocks.clear();
  auto [status, said] = run_in_fork([&] {
    Examination examination(network, seconds, messages);
    int ending = 0;
    try {
      network.device = open_device(device);
      examination.run();
    } catch (const std::exception& error) {
      std::cout << error.what();
      ending = dynamic_cast<const EnvironmentError*>(&error) ? rejected : 1;
    }
    examination.send_facts();
    return ending;
  });
  std::string latest_step;
  const std::string message = messages.latest_message();
  if (std::string_view rest = message; !rest.empty())
    for_each_fact(network, latest_step, [&]<class Fact>(Fact& fact) { fact = take<Fact>(rest); });
  if (status == 0) return;
  network.info.blocks.clear();  // One of them may have caused the failure.
  if (!network.info.name.empty())
    return leave_out(network.info, "all that needs measuring, since `" + latest_step + "` failed");
  said.erase(0, said.find_first_not_of('\n'));
  if (said.ends_with('\n')) said.pop_back();
  if (status == rejected) throw EnvironmentError(said);
  const char* how = status == -SIGALRM ? "did not end. If it is only slow, raise --hang-seconds."
                    : status < 0       ? "crashed."
                                       : "threw. Every call must work there, also on `device`.";
  reject((latest_step == "inspect" ? "`build`" : "`" + latest_step + "` on a fresh build") + " " +
         how + "\n\n" + said);
}

}  // namespace hookproof
