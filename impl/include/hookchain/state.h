// State that a hook keeps between calls, one for each named context. A diffusion pipeline, for
// example, has a context for each guidance branch, and their caches must not mix.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <utility>

namespace hookchain {

/// Only the name selects the state. The other fields tell hooks how far a sampling loop has got.
struct Context {
  std::string name;
  std::optional<std::int64_t> step_index{};
  std::optional<std::int64_t> step_count{};
  std::optional<double> timestep{};
  std::optional<double> sigma{};
};

/// Thrown when a hook asks for its state while no context is set.
struct NoContext : std::logic_error {
  NoContext() : std::logic_error("hookchain: no context is set; call set_context() first") {}
};

/// The part of State that does not depend on its type. Every method is thread-safe.
class StateBase {
 public:
  [[nodiscard]] std::optional<Context> context() const;
  void set_context(std::optional<Context> context);
  /// Discards every context's state and clears the context.
  void reset();

 protected:
  explicit StateBase(std::function<std::shared_ptr<void>()> make) : make_(std::move(make)) {}
  ~StateBase() = default;
  std::shared_ptr<void> current();

 private:
  std::function<std::shared_ptr<void>()> make_;
  mutable std::mutex mutex_;
  std::optional<Context> context_;
  std::unordered_map<std::string, std::shared_ptr<void>> states_;
};

/// Several hooks may share one State. They must synchronise their own access to the T.
template <class T>
class State : public StateBase {
 public:
  /// Each context's T is made on first use, from copies of `args`.
  template <class... Args>
  explicit State(Args... args) : StateBase([args...] { return std::make_shared<T>(args...); }) {}

  /// Returns the current context's state, which stays valid after a reset. Throws NoContext.
  std::shared_ptr<T> get() { return std::static_pointer_cast<T>(current()); }
};

}  // namespace hookchain
