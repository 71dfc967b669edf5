// The sequential part of a recurrent layer of floats.
//
//     for each step                                     run_recurrence
//       hidden_product = state * weights + bias         one product for the whole batch
//       for each sequence, and each vector of cells     next_hidden
//
// Every operand is dense, with a cell's gates `hidden` elements apart. The loops and the arithmetic
// are templates, which the JIT instantiates with values that write code.
#pragma once

#include <tenon/kernels/gemm/gemm.hpp>
#include <tenon/kernels/rowwise/recurrent_spec.hpp>
#include <tenon/simd/math.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Only an LSTM has a cell state.
template <class Read, class Written> struct RecurrentPlaces {
  Read projected; ///< [steps, batch, gates * hidden]: the inputs' product, with its bias
  Read weights;
  Read bias;
  Read first_hidden;
  Read first_cell;
  Written hidden; ///< [steps, batch, hidden]
  Written cell;
  Written hidden_product; ///< room for one step's product
};

using RecurrentOperands = RecurrentPlaces<const float*, float*>;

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

/// The loops of a layer. `machine` runs them or writes their code; see `RecurrentKernel`.
template <RecurrentCell Cell, class Places, class Machine>
TENON_INLINE void run_recurrence(const GemmSpec& product, const Places& all,
                                 const Machine& machine) {
  const Index size = product.k;
  const auto batch = machine.batch();
  machine.for_each_step([&](auto t) TENON_INLINE_LAMBDA {
    const auto first_hidden =
        machine.state(t, all.first_hidden, all.hidden, (t + -1) * batch * size);
    machine.multiply(first_hidden, all);
    machine.for_each_sequence([&](auto b) TENON_INLINE_LAMBDA {
      Places row = all;
      row.projected = all.projected + (t * batch + b) * product.n;
      row.hidden_product = all.hidden_product + b * product.n;
      row.first_hidden = first_hidden + b * size;
      row.hidden = all.hidden + (t * batch + b) * size;
      if constexpr (Cell == RecurrentCell::lstm) {
        row.first_cell = machine.state(t, all.first_cell, all.cell, 0) + b * size;
        row.cell = all.cell + b * size;
      }
      machine.template advance<Cell>(row, size);
    });
  });
}

template <class Holder> struct RecurrentKernel {
  Holder holder;
  const Workers& workers;

  TENON_INLINE Index batch() const { return holder.value.product.m; }

  template <class Body> TENON_INLINE void for_each_step(const Body& body) const {
    for (Index t = 0; t < holder.value.steps && (t == 0 || !workers.is_cancelled()); ++t) body(t);
  }

  template <class Body> TENON_INLINE void for_each_sequence(const Body& body) const {
    for (Index b = 0; b < batch(); ++b) body(b);
  }

  /// The state before step `t`: at `first` for step 0, and otherwise at `later + offset`.
  TENON_INLINE static const float* state(Index t, const float* first, const float* later,
                                         Index offset) {
    return t == 0 ? first : later + offset;
  }

  TENON_INLINE void multiply(const float* hidden, const RecurrentOperands& all) const {
    gemm<float>(part_of<&RecurrentSpec::product>(holder),
                {hidden, all.weights, all.hidden_product, all.bias}, workers);
  }

  /// One step of one sequence. `first_hidden` and `first_cell` are the state before it.
  template <RecurrentCell Cell>
  TENON_INLINE static void advance(const RecurrentOperands row, Index size) {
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
};

/// Each worker needs the product's scratch.
template <class Holder>
void recur(Holder holder, const RecurrentOperands& operands, const Workers& workers) {
  using enum RecurrentCell;
  with_choice<&RecurrentSpec::cell, lstm, gru, plain>(holder, [&]<RecurrentCell Cell>() {
    run_recurrence<Cell>(holder.value.product, RecurrentOperands(operands),
                         RecurrentKernel<Holder>{holder, workers});
    keep_stores();
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void recur(Given<RecurrentSpec>, const RecurrentOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
