// Matrix products of 8-bit integers, with exact int32 sums.
#pragma once

#include <tenon/ops/matmul.hpp>
#include <tenon/ops/quantize.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Checks that operands 0 and 1 hold bytes, and that 2 and 3 could be their zero points.
constexpr bool require_byte_factors(Inference& in) {
  return in.require(is_byte(in[0].dtype) && is_byte(in[1].dtype), "needs 8-bit integers") &&
         in.require(in[2].dtype == in[0].dtype && in[3].dtype == in[1].dtype,
                    "zero point's type differs");
}

constexpr void infer_integer_matmul(Inference& in) {
  Ints shape;
  if (!require_byte_factors(in) || !require_product_shape(in, shape)) return;
  Ints rows = in[0].shape;
  rows.back() = 1;
  Ints columns = in[1].shape;
  columns[columns.size() - 2] = 1;
  if (require_broadcast_to(in, in[2].shape, rows) && require_broadcast_to(in, in[3].shape, columns))
    in.result(DType::i32, shape);
}

/// Goes through the floating-point kernels, in a type and in pieces whose sums are exact.
constexpr Vec<Var> expand_integer_matmul(Span<Var> operands, Attributes /*attributes*/) {
  // 256 products of 255 by 255 total less than 2^24, up to which float32 holds every integer.
  constexpr Index piece = 256;
  constexpr Index most_pieces = 256;
  const Index depth = operands[0].extent(-1);
  const bool has_pieces =
      depth > 0 && depth <= most_pieces * piece && operands[1].extent(-2) == depth;
  const DType exact = has_pieces ? DType::f32 : DType::f64;
  const Var a = centered(operands[0], operands[2], exact);
  const Var b = centered(operands[1], operands[3], exact);
  if (!has_pieces) return {cast(cast(matmul(a, b), DType::i64), DType::i32)};
  if (depth <= piece) return {cast(matmul(a, b), DType::i32)};
  Var total;
  for (Index start = 0; start < depth; start += piece) {
    const Var left = slice(a, -1, start, start + piece);
    const Var part = cast(matmul(left, slice(b, -2, start, start + piece)), DType::i32);
    total = start == 0 ? part : total + part;
  }
  return {total};
}

/// Padding would have to hold the zero points, so a padded depth goes to the expansion.
constexpr bool needs_static_depth(Padding& in) {
  return is_static({in[0].shape.back(), in[1].shape[in[1].rank() - 2]});
}

} // namespace detail

namespace ops {
/// (a, b, a's zero point, b's zero point), with shapes as for `matmul`.
inline constexpr Op integer_matmul = detail::built_in({.name = "integer_matmul",
                                                       .kind = Op::Kind::composite,
                                                       .min_operands = 4,
                                                       .infer = detail::infer_integer_matmul,
                                                       .expand = detail::expand_integer_matmul,
                                                       .padding = detail::needs_static_depth,
                                                       .spell = detail::spell_as_defined});
} // namespace ops

/// `matmul(a - a_zero, b - b_zero)` of int8 or uint8 matrices, in int32 and exact. A zero point is
/// one number, or broadcasts to one for each row of a or each column of b.
///
///     dequantize<{.axis = -1}>(integer_matmul(x, w, x_zero, w_zero), scales, zero)
constexpr Var integer_matmul(Var a, Var b, Var a_zero, Var b_zero) {
  return detail::with_vectors_as_matrices(a, b, [&](Var left, Var right) {
    return a.graph().add(ops::integer_matmul, {left, right, a_zero, b_zero});
  });
}

TENON_TYPED(integer_matmul, (class = void), )

} // namespace tenon::inline TENON_ABI
