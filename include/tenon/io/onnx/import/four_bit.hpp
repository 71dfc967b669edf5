// ONNX's int4 and uint4. Weights stay packed, behind an `unpack_int4`; every other value of such a
// type is an int8 or a uint8 that is marked as having four bits.
#pragma once

#include <tenon/io/onnx/import/value.hpp>
#include <tenon/ops/unpack_int4.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Value as_four_bit(Var bytes, bool has_four_bits = true) {
  Value value(bytes);
  value.has_four_bits = has_four_bits;
  return value;
}

/// The tensor of that shape whose elements `proto::to_stored_array` gave as `packed`.
inline Value unpacked_tensor(Var packed, IntSpan shape, DType dtype) {
  const Var elements = unpack_int4(packed, dtype == DType::i8);
  if (elements.shape() == shape) return as_four_bit(elements);
  return as_four_bit(reshape(slice(elements, 0, 0, product(shape)), shape));
}

/// A cast to four bits keeps the low ones of the whole number.
inline Value cast_to_four_bits(Var x, DType dtype) {
  return as_four_bit(low_four_bits(cast(x, DType::i32), dtype));
}

/// The nearest of the 16 values.
inline Value saturate_to_four_bits(Var bytes) {
  const int lowest = bytes.dtype() == DType::i8 ? -int4_sign : 0;
  return as_four_bit(clip(bytes, lowest, lowest + int4_mask));
}

} // namespace tenon::inline TENON_ABI::detail::importer
