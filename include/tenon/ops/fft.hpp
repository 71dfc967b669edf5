// Discrete Fourier transforms of any length. A complex number is a pair on the last axis, and the
// signal runs along the axis before that.
#pragma once

#include <tenon/core/numerics/unit_root.hpp>
#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

constexpr bool require_complex(Inference& in) {
  return require_floating(in) && in.require(in[0].rank() >= 2 && may_equal(in[0].shape.back(), 2),
                                            "needs [..., length, 2]");
}

constexpr Index one_sided_length(Index length) {
  return is_symbolic(length) ? unknown : length / 2 + 1;
}

constexpr void infer_fft(Inference& in) {
  if (require_complex(in)) in.result(in[0].dtype, in[0].shape);
}

constexpr void infer_rfft(Inference& in) {
  if (!require_floating(in) || !require_axis(in, 0, in[0].rank())) return;
  Ints shape = in[0].shape;
  shape.back() = one_sided_length(shape.back());
  shape.push_back(2);
  in.result(in[0].dtype, shape);
}

constexpr void infer_irfft(Inference& in) {
  Ints length;
  if (!require_complex(in) || !require_list(in, 1, length) ||
      !in.require(length.size() == 1, "length must be one number"))
    return;
  Ints shape = in[0].shape.first(in[0].rank() - 1);
  if (!in.require(may_equal(shape.back(), one_sided_length(length[0])),
                  "needs length / 2 + 1 bins"))
    return;
  shape.back() = length[0];
  in.result(in[0].dtype, shape);
}

/// The sum that defines every transform. Each side has 1 part if it is real, and otherwise 2.
TENON_DECL void reference_fourier(Index in_parts, Index out_parts, bool is_inverse,
                                  const Call& call);

template <Index InParts, Index OutParts, bool Inverse> void reference_fourier_as(const Call& call) {
  reference_fourier(InParts, OutParts, Inverse, call);
}

/// Signals are independent of each other.
template <Index Parts> constexpr bool pad_fourier(Padding& in) {
  return is_static(in[0].shape.from(in[0].rank() - Parts));
}

constexpr bool spell_irfft(Spelling& out) { return out.call("irfft", Text(out.node.shape.back())); }

} // namespace detail

namespace ops {
inline constexpr Op fft = detail::built_in({.name = "fft",
                                            .infer = detail::infer_fft,
                                            .reference = detail::reference_fourier_as<2, 2, false>,
                                            .padding = detail::pad_fourier<2>,
                                            .spell = detail::spell_as_defined});
inline constexpr Op ifft = detail::built_in({.name = "ifft",
                                             .infer = detail::infer_fft,
                                             .reference = detail::reference_fourier_as<2, 2, true>,
                                             .padding = detail::pad_fourier<2>,
                                             .spell = detail::spell_as_defined});
inline constexpr Op rfft = detail::built_in({.name = "rfft",
                                             .infer = detail::infer_rfft,
                                             .reference = detail::reference_fourier_as<1, 2, false>,
                                             .padding = detail::pad_fourier<1>,
                                             .spell = detail::spell_as_defined});
/// (spectrum, the signal's length as a list of one int64).
inline constexpr Op irfft = detail::built_in({.name = "irfft",
                                              .min_operands = 2,
                                              .shape_operands = 0b10,
                                              .infer = detail::infer_irfft,
                                              .reference = detail::reference_fourier_as<2, 1, true>,
                                              .padding = detail::pad_fourier<2>,
                                              .spell = detail::spell_irfft});
} // namespace ops

namespace detail {
constexpr bool is_fourier(const Node& node) {
  return node.is(ops::fft) || node.is(ops::ifft) || node.is(ops::rfft) || node.is(ops::irfft);
}
} // namespace detail

/// The spectrum of complex signals, [..., length, 2], as NumPy defines it: `fft(x)`.
constexpr Var fft(Var x) { return x.graph().add(ops::fft, {x}); }
TENON_TYPED_AS(fft, (class = void), detail::Plain<ops::fft>)

/// The inverse of `fft`, which divides by the length: `ifft(fft(x))` is x.
constexpr Var ifft(Var x) { return x.graph().add(ops::ifft, {x}); }
TENON_TYPED_AS(ifft, (class = void), detail::Plain<ops::ifft>)

/// The one-sided spectrum of real signals: `rfft(x)` of [8, 400] is [8, 201, 2].
constexpr Var rfft(Var x) { return x.graph().add(ops::rfft, {x}); }
TENON_TYPED_AS(rfft, (class = void), detail::Plain<ops::rfft>)

/// The real signals of that length which have these one-sided spectra: `irfft<400>(x)` of
/// [8, 201, 2] is [8, 400].
constexpr Var irfft(Var x, Var length) { return x.graph().add(ops::irfft, {x, length}); }
constexpr Var irfft(Var x, Index length) { return irfft(x, x.graph().integers({length})); }
TENON_TYPED(irfft, (Index Length), Length)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/fft.ipp>
#endif
