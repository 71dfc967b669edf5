// A small sparse matrix whose pattern is a constant, as a list of terms.
#pragma once

#include <tenon/kernels/sparse/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Bounds the size of the spec, and the code and compile time of one step.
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

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
