// Matrix products.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/transpose.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr IntSpan batch_shape(IntSpan matrices) { return matrices.first(matrices.size() - 2); }

/// Finds the shape of the product of the first two operands.
constexpr bool require_product_shape(Inference& in, Ints& shape) {
  const IntSpan a = in[0].shape;
  const IntSpan b = in[1].shape;
  if (!in.require(a.size() >= 2 && b.size() >= 2, "needs vectors or matrices") ||
      !in.require(may_equal(a.back(), b[b.size() - 2]), "inner extents differ"))
    return false;
  shape = batch_shape(a);
  if (!require_broadcast(in, shape, batch_shape(b))) return false;
  shape.append({a[a.size() - 2], b.back()});
  return true;
}

constexpr void infer_matmul(Inference& in) {
  Ints shape;
  if (require_same_dtype(in, 2) &&
      in.require(in[0].dtype != DType::boolean, "needs numbers, not bool") &&
      require_product_shape(in, shape))
    in.result(in[0].dtype, shape);
}

TENON_DECL void reference_matmul(const Call& call);

constexpr bool pad_matmul(Padding& in) {
  in.fill(0, in[0].rank() - 1, 0);
  in.fill(1, in[1].rank() - 2, 0);
  return true;
}

} // namespace detail

namespace ops {
/// Both operands have at least two axes; those before the last two broadcast.
inline constexpr Op matmul = detail::built_in({.name = "matmul",
                                               .min_operands = 2,
                                               .infer = detail::infer_matmul,
                                               .reference = detail::reference_matmul,
                                               .padding = detail::pad_matmul,
                                               .spell = detail::spell_as_defined});
} // namespace ops

namespace detail {

/// `multiply(a, b)`, where a vector is a row on the left and a column on the right.
template <class Multiply>
constexpr Var with_vectors_as_matrices(Var a, Var b, const Multiply& multiply) {
  const Var left = a.rank() == 1 ? unsqueeze(a, {0}) : a;
  const Var right = b.rank() == 1 ? unsqueeze(b, {1}) : b;
  Ints added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return squeeze(multiply(left, right), added);
}

struct MatmulBuild {
  static constexpr const Op& op = ops::matmul;

  static constexpr Var build(Var a, Var b) {
    return with_vectors_as_matrices(a, b, Plain<ops::matmul>::build<Var>);
  }
};

} // namespace detail

/// NumPy's `matmul`: a vector is a row on the left and a column on the right, and axes before the
/// last two broadcast. `matmul(a, b)` of [8, 2, 3] and [3, 4] is [8, 2, 4].
template <detail::Operand A, detail::Operand B>
TENON_INLINE constexpr detail::Applied<detail::MatmulBuild, A, B> matmul(A&& a, B&& b) {
  return detail::apply_to<detail::MatmulBuild>(static_cast<A&&>(a), static_cast<B&&>(b));
}
TENON_BY_VALUE_2(matmul)

/// `x * transpose(weight) + bias`, with the weight laid out [outputs, inputs] as in PyTorch:
/// `linear(x, weight)` of [8, 3] and [5, 3] is [8, 5].
constexpr Var linear(Var x, Var weight) { return matmul(x, transpose(weight)); }
constexpr Var linear(Var x, Var weight, Var bias) { return linear(x, weight) + bias; }

TENON_TYPED_PLAIN(linear)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/matmul.ipp>
#endif
