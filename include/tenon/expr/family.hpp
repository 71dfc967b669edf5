// What applying an operator means for typed operands: graph values give a value, a view under a
// view operator gives a view, and all else gives an expression.
#pragma once

#include <tenon/expr/expression.hpp>
#include <tenon/expr/probe.hpp>
#include <tenon/expr/tensor.hpp>
#include <tenon/expr/value.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class X> inline constexpr bool is_tensor_type = false;
template <class T, Index... Extents>
inline constexpr bool is_tensor_type<Tensor<T, Extents...>> = true;

template <class Arg> struct Unwrapped {
  using Type = Arg;
};
template <class X> struct Unwrapped<Consumed<X>> : Unwrapped<X> {};
/// The type of the operand that an argument passes.
template <class Arg> using OperandOf = typename Unwrapped<std::remove_cvref_t<Arg>>::Type;

/// The element type that plain numbers take among these operands.
template <class... Args> constexpr DType dtype_beside() {
  DType dtype = DType::boolean;
  const auto note = [&]<class Arg>() {
    if constexpr (Typed<Arg>) dtype = SignatureOf<Arg>::dtype;
  };
  (note.template operator()<Args>(), ...);
  return dtype;
}

/// What an operand is in a shape rule, and what an expression holds it as.
template <class Arg, DType Beside, int Count> struct Held {
  using Signature = SignatureOf<Arg>;
  using Type = Arg;
};
template <class T, Index... Extents, DType Beside, int Count>
struct Held<Tensor<T, Extents...>, Beside, Count> {
  using Signature = SignatureOf<Tensor<T, Extents...>>;
  using Type = Kept<T, Shape<Extents...>, Tensor<T, Extents...>::size>;
};
template <Number Arg, DType Beside, int Count>
struct Held<Arg, Beside, Count>
    : Held<Tensor<ElementOf<number_dtype(dtype_of<Arg>, Beside, Count)>>, Beside, Count> {};

template <class Build, class Operand> constexpr auto view_result() {
  using Probed = ViewProbe<Build, SignatureOf<Operand>, typename Operand::strides_type>;
  using T = std::remove_pointer_t<decltype(std::declval<Operand>().data())>;
  if constexpr (!Probed::value.fault.empty()) {
    return std::type_identity<ProbedRefusal<Probed, Operand, Build>>{};
  } else {
    constexpr bool repeats = is_broadcast(Probed::value.shape.span(), Probed::value.strides.span());
    return std::type_identity<
        View<std::conditional_t<repeats, const T, T>, ListFrom<Shape, ProbedShape<Probed>>,
             ListFrom<Strides, ProbedStrides<Probed>>>>{};
  }
}

template <class Build, int Values, int Tensors, bool HasLost, class... Helds>
constexpr auto operation_result() {
  using Probed = Probe<Build, typename Helds::Signature...>;
  if constexpr (!Probed::value.fault.empty() && Values > 0) {
    return std::type_identity<values::Refused<probed_refuser<Probed>, probed_fault<Probed>,
                                              typename Helds::Signature..., Build>>{};
  } else if constexpr (!Probed::value.fault.empty()) {
    return std::type_identity<ProbedRefusal<Probed, typename Helds::Signature..., Build>>{};
  } else if constexpr (Values > 0 && Tensors > 0) {
    return std::type_identity<values::Refused<"graph", "mixes tensors and graph values",
                                              typename Helds::Signature..., Build>>{};
  } else if constexpr (HasLost) {
    return std::type_identity<Lost<typename ValueFor<ProbedSignature<Probed>>::Type>>{};
  } else if constexpr (Values > 0) {
    return std::type_identity<typename ValueFor<ProbedSignature<Probed>>::Type>{};
  } else {
    using Result = ProbedSignature<Probed>;
    return std::type_identity<Expression<typename Result::Element, typename Result::ShapeType,
                                         Build, typename Helds::Type...>>{};
  }
}

template <class Build, class... Args> constexpr auto typed_result() {
  if constexpr ((is_invalid<Args> || ...)) {
    return std::type_identity<Invalid>{};
  } else if constexpr ((std::is_same_v<Args, Var> || ...)) {
    return std::type_identity<Var>{};
  } else if constexpr (std::is_base_of_v<ViewBuild, Build> && (is_view_type<Args> && ...)) {
    return view_result<Build, Args...>();
  } else {
    constexpr int values = (int{is_value_type<Args>} + ...);
    constexpr int tensors = (int{Typed<Args>} + ...) - values;
    return operation_result<Build, values, tensors, (IsLost<Args> || ...),
                            Held<Args, dtype_beside<Args...>(), sizeof...(Args)>...>();
  }
}

struct TypedFamily {
  template <class Build, class... Args>
  using Result = typename decltype(typed_result<Build, OperandOf<Args>...>())::type;

  template <class Build, class... Args>
  TENON_INLINE static constexpr Result<Build, Args...> apply([[maybe_unused]] Args&&... args) {
    using Made = Result<Build, Args...>;
    if constexpr (is_invalid<Made>) {
      return {};
    } else if constexpr (std::is_same_v<Made, Var>) {
      return VarFamily::apply<Build>(args...);
    } else if constexpr (IsLost<Made>) {
      return Made(internals(graph_among(args...)).abandon());
    } else if constexpr (is_value_type<Made>) {
      if (Graph& graph = graph_among(args...); !fault_of(graph).empty()) return Made(Var(graph, 0));
      return Made(VarFamily::apply<Build>(args...));
    } else if constexpr (is_view_type<Made>) {
      return Made(args.data() +
                  ViewProbe<Build, SignatureOf<Args>,
                            typename std::remove_cvref_t<Args>::strides_type>::value.offset...);
    } else {
      constexpr DType beside = dtype_beside<Args...>();
      return Made(std::in_place,
                  hold<typename Held<OperandOf<Args>, beside, sizeof...(Args)>::Type>(
                      static_cast<Args&&>(args))...);
    }
  }

private:
  template <class First, class... Rest>
  static constexpr Graph& graph_among([[maybe_unused]] const First& first,
                                      [[maybe_unused]] const Rest&... rest) {
    if constexpr (is_value_type<First>) return first.graph();
    else return graph_among(rest...);
  }

  template <class Holder, class Arg> TENON_INLINE static constexpr Holder hold(Arg&& arg) {
    if constexpr (Number<Arg>)
      return Holder(decltype(Holder::elements){
          {convert_number<std::remove_extent_t<decltype(Holder::elements.elements)>>(arg)}});
    else if constexpr (is_tensor_type<std::remove_cvref_t<Arg>>)
      return {static_cast<Arg&&>(arg).elements_};
    else return Holder(static_cast<Arg&&>(arg));
  }
};

} // namespace tenon::inline TENON_ABI::detail
