// The sequential part of a recurrent layer of floats.
//
//     for each step                                     run_recurrence
//       hidden_product = state * weights + bias         one product for the whole batch
//       if a GRU resets early, the same for the state times its reset gate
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
  Read candidate_weights; ///< of an `early_reset_gru`
  Written hidden;         ///< [steps, batch, hidden]
  Written cell;
  Written hidden_product; ///< room for one step's product
};

using RecurrentOperands = RecurrentPlaces<const float*, float*>;

/// The activations of the usual cells. `gate(sum, peephole, cell)` may look at an LSTM's cell
/// state.
struct UsualCell {
  template <class V> TENON_INLINE V plain(V sum) const { return simd::tanh(sum); }
  template <class V> TENON_INLINE V gate(V sum) const { return simd::sigmoid(sum); }
  template <class V> TENON_INLINE V gate(V sum, Index /*peephole*/, V /*cell*/) const {
    return gate(sum);
  }
  template <class V> TENON_INLINE V forget(V sum, V /*cell*/, V /*input_gate*/) const {
    return gate(sum);
  }
  template <class V> TENON_INLINE V candidate(V sum) const { return simd::tanh(sum); }
  template <class V> TENON_INLINE V output(V cell) const { return simd::tanh(cell); }
};

/// The next hidden state of one vector of cells; or with `Resets`, a GRU's state times its reset
/// gate. `read(operand, gate)` loads from one of the members of `row`, and `write_cell` takes an
/// LSTM's next cell state.
template <RecurrentCell Cell, bool Resets, class Row, class Read, class Write,
          class Functions = UsualCell>
TENON_INLINE auto next_hidden(const Row& row, const Read& read, const Write& write_cell,
                              const Functions& f = {}) {
  using simd::multiply_add;
  const auto sum = [&](Index gate) TENON_INLINE_LAMBDA {
    return read(row.projected, gate) + read(row.hidden_product, gate);
  };
  if constexpr (Resets) {
    return f.gate(sum(1)) * read(row.first_hidden, 0);
  } else if constexpr (Cell == RecurrentCell::plain) {
    return f.plain(sum(0));
  } else if constexpr (Cell == RecurrentCell::lstm) {
    const auto before = read(row.first_cell, 0);
    const auto input = f.gate(sum(0), 0, before);
    const auto cell =
        multiply_add(f.forget(sum(2), before, input), before, input * f.candidate(sum(3)));
    write_cell(cell);
    return f.gate(sum(1), 1, cell) * f.output(cell);
  } else {
    const auto candidate = f.candidate(
        Cell == RecurrentCell::gru
            ? multiply_add(f.gate(sum(1)), read(row.hidden_product, 2), read(row.projected, 2))
            : sum(2));
    return multiply_add(f.gate(sum(0)), read(row.first_hidden, 0) - candidate, candidate);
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
    const auto advance = [&]<bool Resets>(std::bool_constant<Resets>) TENON_INLINE_LAMBDA {
      machine.for_each_sequence([&](auto b) TENON_INLINE_LAMBDA {
        Places row = all;
        row.projected = all.projected + (t * batch + b) * product.out_row;
        row.hidden_product = all.hidden_product + b * product.out_row;
        row.first_hidden = first_hidden + b * size;
        row.hidden = all.hidden + (t * batch + b) * size;
        if constexpr (Cell == RecurrentCell::lstm) {
          row.first_cell = machine.state(t, all.first_cell, all.cell, 0) + b * size;
          row.cell = all.cell + b * size;
        }
        machine.template advance<Cell, Resets>(row, size, t * batch + b);
      });
    };
    machine.template multiply<&RecurrentSpec::product>(first_hidden, all.weights,
                                                       all.hidden_product, all.bias);
    if constexpr (Cell == RecurrentCell::early_reset_gru) {
      // The reset state waits where the next one will be.
      advance(std::true_type{});
      machine.template multiply<&RecurrentSpec::candidate_product>(
          all.hidden + t * batch * size, all.candidate_weights, all.hidden_product + product.n,
          all.bias + product.n);
    }
    advance(std::false_type{});
  });
}

/// Calls `body.template operator()<Cell>()` with the spec's cell.
template <class Holder, class Body> TENON_INLINE void with_cell(Holder holder, const Body& body) {
  using enum RecurrentCell;
  with_choice<&RecurrentSpec::cell, lstm, gru, early_reset_gru, plain>(holder, body);
}

/// One step of one sequence, with the functions that `functions_at(read)` gives.
/// `first_hidden` and `first_cell` are the state before it.
template <RecurrentCell Cell, bool Resets, class FunctionsAt>
TENON_INLINE void advance_cells(const RecurrentOperands row, Index size,
                                const FunctionsAt& functions_at) {
  for (Index i = 0; i < size; i += simd::lanes<float>) {
    const Index count = lesser<Index>(simd::lanes<float>, size - i);
    const auto read = [&](const float* from, Index gate) TENON_INLINE_LAMBDA {
      return simd::load_up_to(from + gate * size + i, count);
    };
    const auto write_cell = [&](simd::Batch<float> cell) TENON_INLINE_LAMBDA {
      simd::store_up_to(row.cell + i, cell, count);
    };
    simd::store_up_to(row.hidden + i,
                      next_hidden<Cell, Resets>(row, read, write_cell, functions_at(read)), count);
  }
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

  template <auto Product>
  TENON_INLINE void multiply(const float* state, const float* weights, float* out,
                             const float* bias) const {
    gemm<float>(part_of<Product>(holder), {state, weights, out, bias}, workers);
  }

  template <RecurrentCell Cell, bool Resets>
  TENON_INLINE static void advance(const RecurrentOperands& row, Index size, Index /*number*/) {
    advance_cells<Cell, Resets>(row, size,
                                [](const auto&) TENON_INLINE_LAMBDA { return UsualCell{}; });
  }
};

/// Each worker needs the products' scratch.
template <class Holder>
void recur(Holder holder, const RecurrentOperands& operands, const Workers& workers) {
  with_cell(holder, [&]<RecurrentCell Cell>() {
    run_recurrence<Cell>(holder.value.product, RecurrentOperands(operands),
                         RecurrentKernel<Holder>{holder, workers});
    keep_stores();
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void recur(Given<RecurrentSpec>, const RecurrentOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
