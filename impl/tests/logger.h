#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "hookchain/hookchain.h"

namespace hookchain::tests {

using Log = std::vector<std::string>;

/// Logs each callback as `name.callback`, and then runs `action` with the callback's name.
class Logger : public Hook {
 public:
  using Action = std::function<void(const std::string&)>;

  Logger(Log& log, std::string name, Action action)
      : log_(log), name_(std::move(name)), action_(std::move(action)) {}

  void attach(torch::nn::Module& /*module*/) override { note("attach"); }
  void detach(torch::nn::Module& /*module*/) noexcept override { note("detach"); }
  void pre(Call& /*call*/) override { note("pre"); }
  void post(Call& /*call*/) override { note("post"); }
  void unwind(Call& /*call*/) noexcept override { note("unwind"); }
  void reset(torch::nn::Module& /*module*/) override { note("reset"); }
  [[nodiscard]] bool stateful() const override { return true; }

 private:
  void note(const std::string& callback) {
    log_.push_back(name_ + "." + callback);
    if (action_) action_(callback);
  }

  Log& log_;
  std::string name_;
  Action action_;
};

inline void add_logger(Registry& hooks, Log& log, const std::string& name,
                       Logger::Action action = {}) {
  hooks.add(name, std::make_shared<Logger>(log, name, std::move(action)));
}

}  // namespace hookchain::tests
