// Recurrent layers with other activations, bounds, peepholes, a rounded state or sequences of
// several lengths. The layout and the loops are those of recurrent.hpp.
#pragma once

#include <tenon/kernels/integer/quantize.hpp>
#include <tenon/kernels/rowwise/recurrent.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Either may be null.
struct VariantOperands {
  const bool* is_live = nullptr;    ///< [steps, batch]
  const float* peepholes = nullptr; ///< [3, hidden], for the input, output and forget gates
};

/// As `UsualCell`. `read` is as in `next_hidden`.
template <class Read> struct VariantCell {
  using V = simd::Batch<float>;
  const CellVariant& variant;
  const float* peepholes;
  const Read& read;

  TENON_INLINE V activate(int which, V x) const {
    const CellActivation& how = variant.activations[which];
    if (which != 2) x = apply<Function::clip>(x, V(-variant.bound), V(variant.bound));
    if (how.function == Function::sigmoid) return simd::sigmoid(x);
    if (how.function == Function::tanh) return simd::tanh(x);
    if (how.function == Function::relu) return apply<Function::relu>(x);
    return apply<Function::clip>(simd::fma(x, V(how.slope), V(how.offset)), V(0.0F), V(1.0F));
  }

  TENON_INLINE V plain(V sum) const { return activate(0, sum); }
  TENON_INLINE V gate(V sum) const { return activate(0, sum); }
  TENON_INLINE V gate(V sum, Index peephole, V cell) const {
    return gate(peepholes == nullptr ? sum : simd::fma(cell, read(peepholes, peephole), sum));
  }
  TENON_INLINE V forget(V sum, V cell, V input_gate) const {
    return variant.is_coupled ? V(1.0F) - input_gate : gate(sum, 2, cell);
  }
  TENON_INLINE V candidate(V sum) const { return activate(1, sum); }
  TENON_INLINE V output(V cell) const { return activate(2, cell); }
};

template <class Holder> struct VariantKernel : RecurrentKernel<Holder> {
  VariantOperands extras;

  /// A state is rounded by way of bytes, which wait where the product will be.
  template <auto Product>
  TENON_INLINE void multiply(const float* state, const float* weights, float* out,
                             const float* bias) const {
    if (const RecurrentSpec& spec = this->holder.value; spec.variant.rounds_state) {
      const Index count = spec.product.m * spec.product.k;
      float* const rounded = out + spec.product.m * spec.product.out_row;
      float scale = 1;
      std::uint8_t zero = 0;
      choose_byte_range({count}, state, &scale, &zero, this->workers);
      const ScaledValues bytes{out, &scale, &zero};
      std::memcpy(rounded, state, static_cast<std::size_t>(count) * sizeof(float));
      map_bytes({.count = count}, {{rounded}, {}, bytes}, this->workers);
      map_bytes({.count = count, .a = DType::u8, .out = DType::f32}, {bytes, {}, {rounded}},
                this->workers);
      state = rounded;
    }
    RecurrentKernel<Holder>::template multiply<Product>(state, weights, out, bias);
  }

  /// `number` counts the sequences through all the steps.
  template <RecurrentCell Cell, bool Resets>
  TENON_INLINE void advance(const RecurrentOperands& row, Index size, Index number) const {
    if (extras.is_live != nullptr && !extras.is_live[number]) {
      copy_run(row.first_hidden, row.hidden, size);
      if constexpr (Cell == RecurrentCell::lstm) copy_run(row.first_cell, row.cell, size);
      return;
    }
    const CellVariant variant = this->holder.value.variant;
    advance_cells<Cell, Resets>(row, size, [&]<class Read>(const Read& read) TENON_INLINE_LAMBDA {
      return VariantCell<Read>{variant, extras.peepholes, read};
    });
  }
};

template <class Holder>
void recur_variant(Holder holder, const RecurrentOperands& operands, const VariantOperands& extras,
                   const Workers& workers) {
  with_cell(holder, [&]<RecurrentCell Cell>() {
    run_recurrence<Cell>(holder.value.product, RecurrentOperands(operands),
                         VariantKernel<Holder>{{holder, workers}, extras});
    keep_stores();
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void recur_variant(Given<RecurrentSpec>, const RecurrentOperands&,
                                   const VariantOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
