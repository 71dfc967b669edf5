// A tensor of 4-bit integers is stored as uint8, two to a byte, and this node is its value.
#pragma once

#include <tenon/ops/axes.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct UnpackInt4 {
  bool is_signed = true;
  TENON_ATTRIBUTES(is_signed)
};
} // namespace ops

namespace detail {

inline constexpr int int4_bits = 4;
inline constexpr int int4_mask = 0xF;
inline constexpr int int4_sign = 8; ///< the top bit

constexpr void infer_unpack_int4(Inference& in) {
  if (!in.require(in[0].dtype == DType::u8 && in[0].rank() > 0, "needs a tensor of uint8")) return;
  Ints shape = in[0].shape;
  shape.back() = multiply_dimensions(shape.back(), 2);
  in.result(in.attributes.as<ops::UnpackInt4>().is_signed ? DType::i8 : DType::u8, shape);
}

/// The low four bits of each integer, as an int8 or a uint8.
constexpr Var low_four_bits(Var x, DType to) {
  const Var bits = cast(x & int4_mask, to);
  return to == DType::u8 ? bits : (bits ^ int4_sign) - int4_sign;
}

/// The fields of `bits` bits in each uint8, the lowest first, side by side on the last axis. Each
/// still has the higher fields above it.
constexpr Var shifted_fields(Var bytes, Index bits) {
  const Var column = unsqueeze(bytes, {-1});
  Vec<Var> fields{column};
  for (Index shift = bits; shift < 8; shift += bits) fields.push_back(shift_right(column, shift));
  Vec<Var> extents = extents_between(bytes, 0, bytes.rank());
  extents.back() = extents.back() * fields.size();
  const Var joined = concat(fields, -1);
  return reshape(joined, concat(extents, 0));
}

constexpr Vec<Var> expand_unpack_int4(Span<Var> operands, Attributes attributes) {
  const DType to = attributes.as<ops::UnpackInt4>().is_signed ? DType::i8 : DType::u8;
  return {low_four_bits(shifted_fields(operands[0], int4_bits), to)};
}

constexpr bool spell_unpack_int4(Spelling& out) {
  return out.call(out.node.op->name, out.node.dtype == DType::i8 ? "" : "false");
}

} // namespace detail

namespace ops {
/// (bytes).
inline constexpr Op unpack_int4 = detail::built_in({.name = "unpack_int4",
                                                    .kind = Op::Kind::composite,
                                                    .attributes = fields_of<UnpackInt4>,
                                                    .infer = detail::infer_unpack_int4,
                                                    .expand = detail::expand_unpack_int4,
                                                    .padding = detail::ignores_padding,
                                                    .spell = detail::spell_unpack_int4});
} // namespace ops

/// The two 4-bit integers in each uint8, the low one first, so that the last axis doubles. They
/// are int8 from -8 to 7, or without `is_signed`, uint8 from 0 to 15.
///
///     dequantize<{.axis = 0, .block = 32}>(unpack_int4(packed), scales, zero)
constexpr Var unpack_int4(Var bytes, bool is_signed = true) {
  return bytes.graph().add(ops::unpack_int4, {bytes}, ops::UnpackInt4{is_signed});
}

TENON_TYPED(unpack_int4, (bool IsSigned = true), IsSigned)

} // namespace tenon::inline TENON_ABI
