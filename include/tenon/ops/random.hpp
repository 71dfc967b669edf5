// Random numbers, made by hashing each element's position with a counter. They are ordinary
// arithmetic, so every back end draws the same.
#pragma once

#include <numbers>

#include <tenon/ops/positions.hpp>

namespace tenon::inline TENON_ABI {
namespace ops {

struct Random {
  bool is_normal = false; ///< standard normal, and else uniform from 0 to just below 1
  Index stream = 0;       ///< tells this node's draws from those of every other
  bool is_seeded = false; ///< whether the stream is the bits of a float that a file gave as a seed
  TENON_ATTRIBUTES(is_normal, stream, is_seeded)
};

} // namespace ops
namespace detail {

/// Mixes 32 bits so that each one decides about half of the result's.
constexpr Var scrambled(Var bits) {
  bits = (bits ^ shift_right(bits, 16)) * 0x85EBCA6BU;
  bits = (bits ^ shift_right(bits, 13)) * 0xC2B2AE35U;
  return bits ^ shift_right(bits, 16);
}

/// A uint32 for each element of x. `state` is a list of one integer.
constexpr Var random_bits(Var x, Var state, Hash stream) {
  const Var counter = scrambled(cast(squeeze(state, {0}), DType::u32));
  const Var key = scrambled(counter ^ static_cast<std::uint32_t>(stream >> 16U));
  return scrambled(scrambled(cast(positions_of(x), DType::u32)) ^ key);
}

/// A bool for each element of x, false with the probability `rate`.
constexpr Var random_mask(Var x, Var rate, Var state, Hash layer) {
  const Var draw = cast(shift_right(random_bits(x, state, layer), 8), DType::f32);
  return draw >= cast(rate, DType::f32) * (1 << 24);
}

/// A float32 takes only the bits that it holds exactly, so that none rounds up to 1.
constexpr Var random_fraction(Var like, Var state, Hash stream) {
  const Var bits = random_bits(like, state, stream);
  if (like.dtype() == DType::f64) return cast(bits, DType::f64) * 0x1p-32;
  return cast(cast(shift_right(bits, 8), DType::i32), DType::f32) * 0x1p-24;
}

/// Normal numbers come from the Box-Muller transform.
constexpr Vec<Var> expand_random(Span<Var> operands, Attributes attributes) {
  const auto random = attributes.as<ops::Random>();
  const Hash stream = mix(static_cast<Hash>(random.stream), random.is_normal ? 1 : 0);
  const Var first = random_fraction(operands[0], operands[1], stream);
  if (!random.is_normal) return {first};
  const Var radius = sqrt(log(1 - first) * -2);
  const Var turns = random_fraction(operands[0], operands[1], mix(stream, 1));
  return {radius * cos(turns * (2 * std::numbers::pi))};
}

constexpr void infer_random(Inference& in) {
  if (in.require(in[0].dtype == DType::f32 || in[0].dtype == DType::f64,
                 "needs float32 or float64") &&
      in.require(is_integer(in[1].dtype) && in[1].shape == IntSpan{1}, "state must be one integer"))
    in.result(in[0].dtype, in[0].shape);
}

} // namespace detail
namespace ops {

/// (like, state): random numbers of the type and shape of `like`. The same state gives the same
/// numbers, and a `Session` advances the weight "random_state" with each run.
inline constexpr Op random = detail::built_in({.name = "random",
                                               .kind = Op::Kind::composite,
                                               .min_operands = 2,
                                               .attributes = fields_of<Random>,
                                               .infer = detail::infer_random,
                                               .expand = detail::expand_random});

} // namespace ops
} // namespace tenon::inline TENON_ABI
