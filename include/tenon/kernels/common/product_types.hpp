// The four element types of a product: its two operands, its sums and its result.
#pragma once

#include <tenon/core/dtype.hpp>

namespace tenon::inline TENON_ABI::detail {

/// As values, for a spec.
struct ProductDTypes {
  DType left = DType::f32;
  DType right = left;
  DType sum = left;
  DType out = sum;
};

/// As types, for a kernel. Wherever a template takes `Types`, a plain `float` stands for
/// `ProductTypes<float, float, float, float>`.
///
///     RegisterTile<float, 6, 2>
///     RegisterTile<ProductTypes<std::uint8_t, std::int8_t, std::uint32_t>, 4, 2>
template <class L, class R, class S, class O = S> struct ProductTypes {
  using Left = L;
  using Right = R;
  using Sum = S;
  using Out = O;
};

template <class T> struct SpelledOut : ProductTypes<T, T, T> {};
template <class... T> struct SpelledOut<ProductTypes<T...>> : ProductTypes<T...> {};

template <class Types> using LeftOf = typename SpelledOut<Types>::Left;
template <class Types> using RightOf = typename SpelledOut<Types>::Right;
template <class Types> using SumOf = typename SpelledOut<Types>::Sum;
template <class Types> using OutOf = typename SpelledOut<Types>::Out;

} // namespace tenon::inline TENON_ABI::detail
