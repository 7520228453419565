// The classes that hooks derive from. Override the callbacks you need.
#pragma once

#include <iosfwd>
#include <memory>
#include <utility>
#include <vector>

#include "hookchain/call.h"
#include "hookchain/state.h"

namespace hookchain {

/// A hook's layer runs pre, then everything inside it, then post. Callbacks run under no lock, and
/// may call modules and edit any registry. Their exceptions reach the caller unchanged. One hook
/// may be added to several modules.
class Hook {
 public:
  Hook() = default;
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  virtual ~Hook() = default;

  /// Before the hook joins the chain. If it throws, the hook is not added and gets no detach.
  virtual void attach(torch::nn::Module& /*module*/) {}
  /// Once for each attach: after removal or the registry's end, when no call uses the hook any
  /// more.
  virtual void detach(torch::nn::Module& /*module*/) noexcept {}

  virtual void pre(Call& /*call*/) {}
  virtual void post(Call& /*call*/) {}
  /// In place of post, when an exception leaves a layer whose pre had finished.
  virtual void unwind(Call& /*call*/) noexcept {}

  /// Whether reset and context reach the hook. It is asked once, after attach. Override it for a
  /// hook whose state needs no context.
  [[nodiscard]] virtual bool stateful() const { return !states_.empty(); }
  /// Runs after the hook's States have been reset.
  virtual void reset(torch::nn::Module& /*module*/) {}

  /// For a registry's printout. The default is the name of the class.
  virtual void print(std::ostream& stream) const;

 protected:
  /// Puts `state` under the registry's reset and context. Call it from the constructor or attach.
  template <class T>
  std::shared_ptr<State<T>> manage(std::shared_ptr<State<T>> state) {
    states_.push_back(state);
    return state;
  }
  /// The same for a new State, whose T is made from `args`.
  template <class T, class... Args>
  std::shared_ptr<State<T>> make_state(Args... args) {
    return manage(std::make_shared<State<T>>(std::move(args)...));
  }

 private:
  friend class Registry;
  std::vector<std::shared_ptr<StateBase>> states_;
};

/// A hook that decides whether, and how often, everything inside it runs.
class AroundHook : public Hook {
 public:
  /// Runs between the hook's own pre and post. It must leave an output: by calling `inner`, or with
  /// Call::set_output.
  virtual void around(Call& call, const Inner& inner) = 0;
};

}  // namespace hookchain
