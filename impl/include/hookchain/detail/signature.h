// Type traits for a module and the signature of its forward.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "hookchain/detail/frame.h"

namespace hookchain::detail {

/// Maps both torch::nn::Linear and torch::nn::LinearImpl to torch::nn::LinearImpl.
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

/// The module's forward is neither overloaded nor a template.
template <class Impl>
concept HasOneForward = requires { signature_of(&Impl::forward); };

/// The type in which hooks see an argument: the declared type if it is known, or else the caller's.
template <class Impl, std::size_t Index, class Passed>
struct Argument {
  using type = std::decay_t<Passed>;
};
template <HasOneForward Impl, std::size_t Index, class Passed>
struct Argument<Impl, Index, Passed> {
  using type = Stored<typename decltype(signature_of(&Impl::forward))::template Parameter<Index>>;
};

}  // namespace hookchain::detail
