// The same bits, read as another element type.
#pragma once

#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/loops.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_bit_cast(Inference& in) {
  const DType to = in.attributes.as<ops::Cast>().to;
  if (in.require(size_of(to) == size_of(in[0].dtype), "element sizes differ") &&
      in.require(is_floating(to) ? is_integer(in[0].dtype)
                                 : is_integer(to) && is_floating(in[0].dtype),
                 "needs a float and an integer"))
    in.result(to, in[0].shape);
}

inline void reference_bit_cast(const Call& call) {
  copy_elements(call.results[0], 0, call.operands[0], 0, call.results[0].size());
}

} // namespace detail
namespace ops {

/// Between a floating-point type and an integer type of its size. No gradient passes.
inline constexpr Op bit_cast = detail::built_in({.name = "bit_cast",
                                                 .attributes = fields_of<Cast>,
                                                 .infer = detail::infer_bit_cast,
                                                 .reference = detail::reference_bit_cast,
                                                 .padding = detail::ignores_padding});

} // namespace ops
namespace detail {

/// Between any two types of one size. A cast between integers already keeps the bits.
constexpr Var bit_cast(Var x, DType to) {
  const bool fits = size_of(to) == size_of(x.dtype());
  if (to == x.dtype() || (fits && !is_floating(to) && !is_floating(x.dtype()))) return cast(x, to);
  if (is_half_type(to) && is_half_type(x.dtype()))
    x = x.graph().add(ops::bit_cast, {x}, ops::Cast{DType::u16});
  return x.graph().add(ops::bit_cast, {x}, ops::Cast{to});
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
