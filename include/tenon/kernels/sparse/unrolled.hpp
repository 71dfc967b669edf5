// A small matrix whose pattern is a constant, times a vector. With a fixed spec this is
// straight-line code: one multiply-add for each stored element, and no index is read.
//
// Layout: NCHW, and the matrix's values as they are stored. Loops: pixel, and, unrolled, output and
// term.
#pragma once

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/sparse/unrolled_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T, class Holder>
TENON_INLINE void multiply_unrolled(Holder holder, const ProductOperands<T>& operands) {
  const UnrolledSparseSpec& spec = holder.value;
  const ClampBounds<T> clamp = ClampBounds<T>::of(spec.epilogue);
  for (Index pixel = 0; pixel < spec.pixels; ++pixel) {
    T sum = -T{0}; // which the compiler may drop from a sum, unlike +0
    const auto apply_term = [&](Index i) TENON_INLINE_LAMBDA {
      const auto [value, channel] = spec.terms[i];
      if (value != UnrolledSparseSpec::Term::stores) {
        sum += operands.b[value] * operands.a[channel * spec.in_step + pixel];
        return;
      }
      if (i == 0 || spec.terms[i - 1].value == UnrolledSparseSpec::Term::stores) sum = 0;
      if (spec.epilogue.bias) sum += operands.bias[channel];
      if (spec.epilogue.residual) sum += operands.residual[channel * spec.residual_step + pixel];
      operands.out[channel * spec.out_step + pixel] =
          clamp.active ? clamped(sum, clamp.low, clamp.high) : sum;
      sum = -T{0};
    };
    if constexpr (is_fixed<Holder>) unroll<Holder::value.count>(apply_term);
    else
      for (Index i = 0; i < spec.count; ++i) apply_term(i);
  }
  if (spec.epilogue.activation == Function::none || clamp.active) return;
  const ActivationPass<T> activate = activation_pass_of<T>(holder);
  if (spec.out_step == spec.pixels) activate(operands.out, 1, 0, spec.channels * spec.pixels);
  else activate(operands.out, spec.channels, spec.out_step, spec.pixels);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
