// The classes that hooks derive from. Override the callbacks you need.
#pragma once

#include <iosfwd>
#include <memory>
#include <utility>
#include <vector>

#include "hookchain/call.h"
#include "hookchain/state.h"

namespace hookchain {

/// A call runs a hook's pre, then the older hooks and the forward, then the hook's post. Callbacks
/// run with no lock held, and may call modules and edit any registry. Their exceptions reach the
/// caller unchanged. One hook may be added to several modules.
class Hook {
 public:
  Hook() = default;
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  virtual ~Hook() = default;

  /// Runs before the hook is added. If it throws, the hook is not added and detach does not run.
  virtual void attach(torch::nn::Module& /*module*/) {}
  /// Runs once for each attach, after the hook is removed or its registry is destroyed, as soon as
  /// no call is using the hook.
  virtual void detach(torch::nn::Module& /*module*/) noexcept {}

  virtual void pre(Call& /*call*/) {}
  virtual void post(Call& /*call*/) {}
  /// Runs instead of post if an exception is thrown after this hook's pre has finished.
  virtual void unwind(Call& /*call*/) noexcept {}

  /// Whether reset and set_context apply to this hook. The registry asks once, after attach.
  /// Override it if the hook needs reset but has no State.
  [[nodiscard]] virtual bool stateful() const { return !states_.empty(); }
  /// Runs after the hook's States have been reset.
  virtual void reset(torch::nn::Module& /*module*/) {}

  /// Describes the hook in a registry's printout. The default prints the name of the class.
  virtual void print(std::ostream& stream) const;

 protected:
  /// Makes the registry's reset and set_context reach `state`. Call it in a constructor or attach.
  template <class T>
  std::shared_ptr<State<T>> manage(std::shared_ptr<State<T>> state) {
    states_.push_back(state);
    return state;
  }
  /// Like manage(), for a new State whose T is constructed from `args`.
  template <class T, class... Args>
  std::shared_ptr<State<T>> make_state(Args... args) {
    return manage(std::make_shared<State<T>>(std::move(args)...));
  }

 private:
  friend class Registry;
  std::vector<std::shared_ptr<StateBase>> states_;
};

/// A hook that decides whether, and how often, the older hooks and the forward run.
class AroundHook : public Hook {
 public:
  /// Runs between the hook's own pre and post. It must produce an output, by calling `inner` or
  /// Call::set_output. Otherwise the call throws std::logic_error.
  virtual void around(Call& call, const Inner& inner) = 0;
};

}  // namespace hookchain
