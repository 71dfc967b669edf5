// A floating-point product whose weights stay 8-bit or 4-bit, with a scale for each block.
#pragma once

#include <tenon/ops/matmul.hpp>
#include <tenon/ops/quantize.hpp>
#include <tenon/ops/unpack_int4.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct DequantizeMatmul {
  Index block = 32;           ///< how many weights of one output share a scale
  Index bits = 8;             ///< or 4: the weight is packed, as `unpack_int4` reads it
  bool is_transposed = false; ///< the weight is [outputs, inputs], and so are its blocks
  /// Whether a kernel may round x to 8 bits, block by block, which is faster and less exact.
  bool may_quantize_input = false;
  TENON_ATTRIBUTES(block, bits, is_transposed, may_quantize_input)
};
} // namespace ops

namespace detail {

constexpr void infer_dequantize_matmul(Inference& in) {
  const auto how = in.attributes.as<ops::DequantizeMatmul>();
  const bool is_packed = how.bits == int4_bits;
  if (!require_floating(in) || !in.require(in[2].dtype == in[0].dtype, "element types differ") ||
      !in.require(is_packed || how.bits == 8, "needs 4 or 8 bits") ||
      !in.require(are_within({how.block}, 1), "block size is out of range") ||
      !in.require(is_byte(in[3].dtype) && in[1].dtype == (is_packed ? DType::u8 : in[3].dtype),
                  "needs 8-bit integers") ||
      !in.require(in[0].rank() >= 2 && in[1].rank() == 2, "needs vectors or matrices"))
    return;
  Ints weight{in[1].shape[0], multiply_dimensions(in[1].shape[1], is_packed ? 2 : 1)};
  const Index inputs = how.is_transposed ? 1 : 0;
  if (!in.require(may_equal(in[0].shape.back(), weight[inputs]), "inner extents differ")) return;
  Ints shape = in[0].shape;
  shape.back() = weight[1 - inputs];
  weight[inputs] = block_count(weight[inputs], how.block);
  if (in.require(may_equal(in[2].shape, weight), "needs one scale a block") &&
      in.require(in[3].rank() == 0 || may_equal(in[3].shape, weight),
                 "zero point does not fit scale"))
    in.result(in[0].dtype, shape);
}

constexpr Vec<Var> expand_dequantize_matmul(Span<Var> operands, Attributes attributes) {
  const auto how = attributes.as<ops::DequantizeMatmul>();
  Var weight = operands[1];
  if (how.bits == int4_bits) weight = unpack_int4(weight, operands[3].dtype() == DType::i8);
  weight = add_quantization(ops::dequantize, weight, operands[2], operands[3],
                            how.is_transposed ? 1 : 0, how.block);
  return {matmul(operands[0], how.is_transposed ? transpose(weight) : weight)};
}

constexpr bool pad_dequantize_matmul(Padding& in) {
  in.fill(0, in[0].rank() - 1, 0);
  return in[1].is_static();
}

constexpr bool spell_dequantize_matmul(Spelling& out) {
  const auto how = out.node.attributes.as<ops::DequantizeMatmul>();
  return out.call(out.node.op->name,
                  Text("{.block = ", how.block, ", .bits = ", how.bits,
                       how.is_transposed ? ", .is_transposed = true" : "",
                       how.may_quantize_input ? ", .may_quantize_input = true" : "", '}'));
}

} // namespace detail

namespace ops {
/// (x, weight, scale, zero point).
inline constexpr Op dequantize_matmul =
    detail::built_in({.name = "dequantize_matmul",
                      .kind = Op::Kind::composite,
                      .min_operands = 4,
                      .attributes = fields_of<DequantizeMatmul>,
                      .infer = detail::infer_dequantize_matmul,
                      .expand = detail::expand_dequantize_matmul,
                      .padding = detail::pad_dequantize_matmul,
                      .spell = detail::spell_dequantize_matmul});
} // namespace ops

/// `matmul(x, dequantize(weight))`, for a weight [inputs, outputs] and a scale [blocks of inputs,
/// outputs]. The zero point is one number or has the scale's shape; its type says whether the
/// weights are signed.
///
///     dequantize_matmul<{.block = 32, .bits = 4}>(x, packed, scales, zero)
constexpr Var dequantize_matmul(Var x, Var weight, Var scale, Var zero_point,
                                const ops::DequantizeMatmul& options = {}) {
  return detail::with_vectors_as_matrices(x, weight, [&](Var rows, Var matrix) {
    return x.graph().add(ops::dequantize_matmul, {rows, matrix, scale, zero_point}, options);
  });
}

TENON_TYPED(dequantize_matmul, (ops::DequantizeMatmul Options = {}), Options)

} // namespace tenon::inline TENON_ABI
