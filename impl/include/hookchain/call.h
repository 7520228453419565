// What a hook sees of one forward. Nothing here needs LibTorch's headers.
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

/// One forward of one module, whatever its signature. It lives on the caller's stack: do not keep
/// it, or a reference that it gave, after the callback returns.
///
/// The arguments are those that the caller passed, without defaults, in the types that the forward
/// declares. If it is overloaded or a template, they keep the caller's types. A forward that
/// returns void has a std::monostate as its output. Asking for another type, or for something that
/// is not there, throws std::logic_error.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] torch::nn::Module& module() const { return module_; }
  [[nodiscard]] virtual std::size_t arity() const = 0;

  /// Assign to it to change what the inner hooks and the module receive. The caller's own variable
  /// is affected only if the forward takes it by non-const reference. A post callback sees the
  /// changes of inner hooks up to the next around hook.
  template <class T = at::Tensor>
  T& arg(std::size_t index = 0) {
    return *static_cast<T*>(checked(argument_slot(index), typeid(T), index));
  }
  /// Null if there is no such argument or it has another type.
  template <class T = at::Tensor>
  T* try_arg(std::size_t index = 0) {
    return argument_slot(index).as<T>();
  }

  /// The result so far, which exists after an inward call and in post. Assign to it to change it.
  template <class T = at::Tensor>
  T& output() {
    return *static_cast<T*>(checked(output_slot(), typeid(T), the_output));
  }
  /// Null if there is no result yet or it has another type.
  template <class T = at::Tensor>
  T* try_output() {
    return output_slot().as<T>();
  }
  /// Whether the result has that type, or will have.
  template <class T>
  bool returns() {
    return *output_slot().type == typeid(T);
  }
  /// Gives a result where there is none, as an around callback must if it never calls inward.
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
  /// The type is always set, and the address once there is a result.
  virtual Slot output_slot() = 0;
  /// Moves from `value`, which has the output's type.
  virtual void store_output(void* value) = 0;
  virtual void run_forward() = 0;
  /// Dispatches `links` on a copy of the arguments, and takes the result.
  virtual void run_inner(std::span<const detail::Link> links) = 0;

  torch::nn::Module& module_;
};

/// Everything inside an around hook: the older hooks and then the module's forward.
class Inner {
 public:
  /// Runs them on the call's arguments as they are now, and sets the call's output. The arguments
  /// stay as they were, so it can be run any number of times.
  void operator()() const { call_.run_inner(links_); }

 private:
  friend void detail::dispatch(std::span<const detail::Link> links, Call& call);
  Inner(Call& call, std::span<const detail::Link> links) : call_(call), links_(links) {}

  Call& call_;
  std::span<const detail::Link> links_;
};

}  // namespace hookchain
