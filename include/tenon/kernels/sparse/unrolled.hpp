// A small matrix whose pattern is a constant, times a vector. With a fixed spec this is
// straight-line code: one multiply-add for each stored element, and no index is read.
#pragma once

#include <tenon/core/unroll.hpp>
#include <tenon/kernels/sparse/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr Index most_unrolled_terms = 512;

struct UnrolledSparseSpec {
  /// Each output has its terms, and then one that stores their sum.
  struct Term {
    static constexpr std::int16_t stores = -1;

    std::int16_t value = stores;
    std::int16_t channel = 0; ///< of the input, or of the output that is stored
  };

  DType type = DType::f32;
  Index pixels = 0;
  Index channels = 0;
  Index in_step = 0;
  Index residual_step = 0;
  Index out_step = 0;
  Epilogue epilogue = {};
  Index count = 0;
  Term terms[most_unrolled_terms] = {};
};

constexpr bool can_unroll(const SparseSpec& spec) {
  return spec.is_pointwise() && spec.groups * spec.batch == 1 && !spec.has_depthwise &&
         spec.pixels() <= most_single_pixels && spec.in_channels() <= INT16_MAX &&
         spec.capacity * spec.grid.block.size() + spec.channels <= most_unrolled_terms;
}

constexpr UnrolledSparseSpec unrolled(const SparseSpec& general, const BlockPattern& pattern) {
  using Term = UnrolledSparseSpec::Term;
  pattern.check();
  Vec<Vec<Term>> rows = Vec<Vec<Term>>::filled(general.channels, {});
  pattern.for_each_element([&](Index stored, Index at) {
    const Index row = at / pattern.grid.inputs;
    const Index column = at % pattern.grid.inputs;
    rows[general.is_transposed ? column : row].push_back(
        {static_cast<std::int16_t>(stored),
         static_cast<std::int16_t>(general.is_transposed ? row : column)});
  });
  UnrolledSparseSpec spec{general.type,       general.pixels(),         general.channels,
                          general.in.channel, general.residual.channel, general.out.channel,
                          general.epilogue};
  for (Index channel = 0; channel < spec.channels; ++channel) {
    for (const Term term : rows[channel]) spec.terms[spec.count++] = term;
    spec.terms[spec.count++] = {Term::stores, static_cast<std::int16_t>(channel)};
  }
  return spec;
}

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
