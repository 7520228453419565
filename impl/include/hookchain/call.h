// A hook's view of one call of a module. This header does not need LibTorch's headers.
#pragma once

#include <cstddef>
#include <span>
#include <typeinfo>
#include <utility>

namespace at {
class Tensor;
}
namespace torch::nn {
class Module;
}

namespace hookchain {

class AroundHook;
class Call;
class Hook;

namespace detail {

struct Link {
  Hook* hook;
  AroundHook* around;  ///< The same hook, or null if it has no around callback.
};

/// Runs `links`, outermost first, around the module's forward.
void dispatch(std::span<const Link> links, Call& call);

}  // namespace detail

/// One call of a module's forward, with any signature. It lives on the caller's stack, so do not
/// keep it, or a reference that it returned, after the callback returns.
///
/// The arguments are those that the caller passed, without defaults, in the types that the forward
/// declares. If the forward is overloaded or a template, they keep the caller's types. The output
/// of a void forward is a std::monostate. Asking for the wrong type, or for an argument or output
/// that does not exist, throws std::logic_error.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] torch::nn::Module& module() const { return module_; }
  /// Returns the number of arguments that the caller passed.
  [[nodiscard]] virtual std::size_t arity() const = 0;

  /// Returns an argument. Assign to it to change what the inner hooks and the module receive. The
  /// caller's variable changes only if the forward takes it by non-const reference. A post callback
  /// sees the changes made by inner hooks, but not those made inside an around hook's `inner()`.
  template <class T = at::Tensor>
  T& arg(std::size_t index = 0) {
    return *static_cast<T*>(checked(argument_slot(index), typeid(T), index));
  }
  /// Returns null if there is no such argument or it has another type.
  template <class T = at::Tensor>
  T* try_arg(std::size_t index = 0) {
    return argument_slot(index).as<T>();
  }

  /// Returns the result, which exists after `inner()` and in post. Assign to it to change it.
  template <class T = at::Tensor>
  T& output() {
    return *static_cast<T*>(checked(output_slot(), typeid(T), the_output));
  }
  /// Returns null if there is no result yet or it has another type.
  template <class T = at::Tensor>
  T* try_output() {
    return output_slot().as<T>();
  }
  /// Whether the result has type T. This can be asked before there is a result.
  template <class T>
  bool returns() {
    return *output_slot().type == typeid(T);
  }
  /// Sets the result. An around callback must do this if it never calls `inner()`.
  template <class T>
  void set_output(T value) {
    checked({&value, output_slot().type}, typeid(T), the_output);
    store_output(&value);
  }

 protected:
  struct Slot {
    void* address = nullptr;
    const std::type_info* type = nullptr;

    template <class T>
    [[nodiscard]] T* as() const {
      return type && *type == typeid(T) ? static_cast<T*>(address) : nullptr;
    }
  };

  explicit Call(torch::nn::Module& module) : module_(module) {}
  ~Call() = default;

 private:
  friend class Inner;
  friend void detail::dispatch(std::span<const detail::Link> links, Call& call);

  static constexpr std::size_t the_output = ~std::size_t{0};
  static void* checked(Slot slot, const std::type_info& wanted, std::size_t index);

  virtual Slot argument_slot(std::size_t index) = 0;
  /// The slot's type is always set. Its address is null until there is a result.
  virtual Slot output_slot() = 0;
  /// Moves from `value`, which has the output's type.
  virtual void store_output(void* value) = 0;
  virtual void run_forward() = 0;
  /// Runs `links` and the forward on a copy of the arguments, and stores the result.
  virtual void run_inner(std::span<const detail::Link> links) = 0;

  torch::nn::Module& module_;
};

/// Everything inside an around hook: the older hooks and then the module's forward.
class Inner {
 public:
  /// Runs the older hooks and the forward on a copy of the call's current arguments, and sets the
  /// call's output. It can be called any number of times.
  void operator()() const { call_.run_inner(links_); }

 private:
  friend void detail::dispatch(std::span<const detail::Link> links, Call& call);
  Inner(Call& call, std::span<const detail::Link> links) : call_(call), links_(links) {}

  Call& call_;
  std::span<const detail::Link> links_;
};

}  // namespace hookchain
