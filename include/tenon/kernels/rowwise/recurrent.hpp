// The sequential part of a recurrent layer of floats: at each step, a product and one pass.
#pragma once

#include <tenon/kernels/gemm/gemm.hpp>
#include <tenon/kernels/rowwise/recurrent_spec.hpp>
#include <tenon/simd/math.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// All are dense. Only an LSTM has a cell state.
struct RecurrentOperands {
  const float* projected; ///< [steps, batch, gates * hidden]: the inputs' product, with its bias
  const float* weights;
  const float* bias;
  const float* first_hidden;
  const float* first_cell;
  float* hidden; ///< [steps, batch, hidden]
  float* cell;
  float* hidden_product; ///< room for one step's product
};

/// The next hidden state of one vector of cells. `read(operand, gate)` loads from one of the
/// members of `row`, and `write_cell` takes an LSTM's next cell state.
template <RecurrentCell Cell, class Row, class Read, class Write>
TENON_INLINE auto next_hidden(const Row& row, const Read& read, const Write& write_cell) {
  using simd::multiply_add;
  const auto sum = [&](Index gate) TENON_INLINE_LAMBDA {
    return read(row.projected, gate) + read(row.hidden_product, gate);
  };
  if constexpr (Cell == RecurrentCell::plain) {
    return simd::tanh(sum(0));
  } else if constexpr (Cell == RecurrentCell::gru) {
    const auto candidate = simd::tanh(
        multiply_add(simd::sigmoid(sum(1)), read(row.hidden_product, 2), read(row.projected, 2)));
    return multiply_add(simd::sigmoid(sum(0)), read(row.first_hidden, 0) - candidate, candidate);
  } else {
    const auto cell = multiply_add(simd::sigmoid(sum(2)), read(row.first_cell, 0),
                                   simd::sigmoid(sum(0)) * simd::tanh(sum(3)));
    write_cell(cell);
    return simd::sigmoid(sum(1)) * simd::tanh(cell);
  }
}

/// One step of one sequence. `first_hidden` and `first_cell` are the state before it.
template <RecurrentCell Cell>
TENON_INLINE void advance_cell(const RecurrentOperands row, Index size) {
  for (Index i = 0; i < size; i += simd::lanes<float>) {
    const Index count = lesser<Index>(simd::lanes<float>, size - i);
    const auto read = [&](const float* from, Index gate) TENON_INLINE_LAMBDA {
      return simd::load_up_to(from + gate * size + i, count);
    };
    const auto write_cell = [&](simd::Batch<float> cell) TENON_INLINE_LAMBDA {
      simd::store_up_to(row.cell + i, cell, count);
    };
    simd::store_up_to(row.hidden + i, next_hidden<Cell>(row, read, write_cell), count);
  }
}

template <RecurrentCell Cell, class Holder>
TENON_INLINE void recur_with(Holder holder, RecurrentOperands step, const Workers& workers) {
  const GemmSpec& product = holder.value.product;
  const Index size = product.k;
  constexpr bool has_cell = Cell == RecurrentCell::lstm;
  for (Index t = 0; t < holder.value.steps && (t == 0 || !workers.is_cancelled()); ++t) {
    gemm<float>(part_of<&RecurrentSpec::product>(holder),
                {step.first_hidden, step.weights, step.hidden_product, step.bias}, workers);
    for (Index b = 0; b < product.m; ++b) {
      RecurrentOperands row = step;
      row.projected += b * product.n;
      row.hidden_product += b * product.n;
      row.first_hidden += b * size;
      row.hidden += b * size;
      if (has_cell) row.first_cell += b * size;
      if (has_cell) row.cell += b * size;
      advance_cell<Cell>(row, size);
    }
    step.projected += product.m * product.n;
    step.first_hidden = step.hidden;
    step.first_cell = step.cell;
    step.hidden += product.m * size;
  }
}

/// Each worker needs the product's scratch.
template <class Holder>
void recur(Holder holder, const RecurrentOperands& operands, const Workers& workers) {
  using enum RecurrentCell;
  with_choice<&RecurrentSpec::cell, lstm, gru, plain>(holder, [&]<RecurrentCell Cell>() {
    recur_with<Cell>(holder, operands, workers);
    keep_stores();
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void recur(Given<RecurrentSpec>, const RecurrentOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
