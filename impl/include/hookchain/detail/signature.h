// What can be read off a module's type.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "hookchain/detail/frame.h"

namespace hookchain::detail {

/// torch::nn::LinearImpl for torch::nn::Linear, and for itself.
template <class Module>
struct ImplOf {
  using type = Module;
};
template <class Holder>
  requires requires { typename Holder::ContainedType; }
struct ImplOf<Holder> {
  using type = typename Holder::ContainedType;
};

template <class Result, class... Parameters>
struct Signature {
  template <std::size_t Index>
  using Parameter = std::tuple_element_t<Index, std::tuple<Parameters...>>;
};
template <class Class, class Result, class... Parameters>
Signature<Result, Parameters...> signature_of(Result (Class::*)(Parameters...));
template <class Class, class Result, class... Parameters>
Signature<Result, Parameters...> signature_of(Result (Class::*)(Parameters...) const);

/// Its forward is neither overloaded nor a template.
template <class Impl>
concept HasOneForward = requires { signature_of(&Impl::forward); };

/// The type that hooks see: the forward's own where it declares one, and else the caller's.
template <class Impl, std::size_t Index, class Passed>
struct Argument {
  using type = std::decay_t<Passed>;
};
template <HasOneForward Impl, std::size_t Index, class Passed>
struct Argument<Impl, Index, Passed> {
  using type = Stored<typename decltype(signature_of(&Impl::forward))::template Parameter<Index>>;
};

}  // namespace hookchain::detail
