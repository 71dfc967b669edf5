// Recurrent layers: one forward pass over a sequence. The nodes have ONNX's gate order and bias
// layout, and the functions that add them take PyTorch's.
#pragma once

#include <tuple>

#include <tenon/ops/control.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Gru {
  bool resets_after = false; ///< ONNX's `linear_before_reset`
  TENON_ATTRIBUTES(resets_after)
};
} // namespace ops

namespace detail {

/// The states end before operand `count`.
constexpr void infer_cells(Inference& in, Index gates, Index count) {
  const IntSpan x = in[0].shape;
  const IntSpan recurrence = in[2].shape;
  if (!require_floating(in) || !require_same_dtype(in, count) ||
      !in.require(x.size() == 3, "needs [steps, batch, inputs]") ||
      !in.require(recurrence.size() == 2 && !is_symbolic(recurrence[1]), "hidden size is unknown"))
    return;
  const Index hidden = recurrence[1];
  if (!in.require(may_equal(in[1].shape, {gates * hidden, x[2]}) &&
                      may_equal(recurrence[0], gates * hidden),
                  "weights do not fit the input") ||
      !in.require(may_equal(in[3].shape, {2 * gates * hidden}), "bias does not fit the weights"))
    return;
  in.result(in[0].dtype, {x[0], x[1], hidden});
  for (Index i = 4; i < count; ++i) {
    if (!in.require(may_equal(in[i].shape, {x[1], hidden}), "state is not [batch, hidden]")) return;
    in.result(in[0].dtype, {x[1], hidden});
  }
}

template <Index Gates> constexpr void infer_recurrent(Inference& in) {
  infer_cells(in, Gates, in.count());
}

/// Part `which` of `count` equal parts of the last axis.
constexpr Var gate_of(Var gates, Index which, Index count) {
  const Index width = gates.extent(-1) / count;
  return count == 1 ? gates : slice(gates, -1, which * width, (which + 1) * width);
}

/// What a cell reads at one step. Both products already have their bias.
struct CellStep {
  Var from_input;  ///< [batch, gates * hidden]
  Var recurrence;  ///< [hidden, gates * hidden]
  Var hidden_bias; ///< [gates * hidden]
  Span<Var> state;
  Var iteration;
  Span<Var> extras;

  constexpr Var from_hidden() const { return matmul(state[0], recurrence) + hidden_bias; }
};

/// ONNX numbers a cell's activations: 0 for gates, 1 for candidates, 2 for an LSTM's output.
struct UsualActivations {
  constexpr Var operator()(int which, Var x) const { return which == 0 ? sigmoid(x) : tanh(x); }
};

template <class Activate>
constexpr Vec<Var> gru_cell(const CellStep& step, bool resets_after, const Activate& activate) {
  const Var hidden = step.state[0];
  const Var from_hidden = step.from_hidden();
  const auto gate = [&](Index which) {
    const Var own = gate_of(step.from_input, which, 3);
    return activate(0, own + gate_of(from_hidden, which, 3));
  };
  const Var update = gate(0);
  const Var reset = gate(1);
  Var recurrent_term;
  if (resets_after) {
    recurrent_term = reset * gate_of(from_hidden, 2, 3);
  } else {
    const Var weight = gate_of(step.recurrence, 2, 3);
    recurrent_term = matmul(reset * hidden, weight);
    recurrent_term = recurrent_term + gate_of(step.hidden_bias, 2, 3);
  }
  const Var candidate = activate(1, gate_of(step.from_input, 2, 3) + recurrent_term);
  return {candidate + update * (hidden - candidate)};
}

/// `peepholes` may hold nothing. A `coupled` cell forgets as much as it takes in.
template <class Activate>
constexpr Vec<Var> lstm_cell(const CellStep& step, Var peepholes, bool coupled,
                             const Activate& activate) {
  const Var gates = step.from_input + step.from_hidden();
  const auto gate = [&](Index which, Var cell) {
    const Var own = gate_of(gates, which, 4);
    return activate(0, peepholes.has_value() ? own + cell * gate_of(peepholes, which, 3) : own);
  };
  const Var input = gate(0, step.state[1]);
  const Var kept = (coupled ? 1 - input : gate(2, step.state[1])) * step.state[1];
  const Var cell = kept + input * activate(1, gate_of(gates, 3, 4));
  const Var output = gate(1, cell);
  return {output * activate(2, cell), cell};
}

/// Applies `cell` at each step: unrolled for up to `max_unrolled` steps, and else as a loop.
/// `operands` are those of a recurrent operator, and `extras` reach the cell through its step.
template <class Cell>
constexpr Vec<Var> run_cells(Span<Var> operands, Span<Var> extras, const Cell& cell,
                             Index max_unrolled = max_elements) {
  const Var x = operands[0];
  const Var projected = linear(x, operands[1]);
  Vec<Var> constants{projected + gate_of(operands[3], 0, 2), transpose(operands[2]),
                     gate_of(operands[3], 1, 2)};
  constants.append(extras);
  const auto advance = [&](Var iteration, Span<Var> state, Span<Var> given) {
    return cell({gather(given[0], iteration), given[1], given[2], state, iteration, given.from(3)});
  };
  Vec<Var> state = operands.from(4);
  Var outputs;
  if (is_symbolic(x.extent(0)) || x.extent(0) > max_unrolled) {
    state = loop(extent_of(x, 0), state, constants, [&](Var i, Span<Var> now, Span<Var> given) {
      Vec<Var> results{i.graph().scalar(DType::boolean, true)};
      results.append(advance(i, now, given));
      results.push_back(results[1]);
      return results;
    });
    outputs = reshape(state.back(), concat({extent_of(x, 0), shape_of(operands[4])}, 0));
    state.pop_back();
  } else {
    Vec<Var> steps;
    for (Index i = 0; i < x.extent(0); ++i) {
      state = advance(x.graph().scalar(DType::i64, i), state, constants);
      steps.push_back(unsqueeze(state[0], {0}));
    }
    outputs = steps.empty() ? slice(unsqueeze(state[0], {0}), 0, 0, 0) : concat(steps, 0);
  }
  state.insert(0, outputs);
  return state;
}

constexpr Vec<Var> expand_rnn(Span<Var> operands, Attributes /*attributes*/) {
  return run_cells(operands, {}, [](const CellStep& step) {
    return Vec<Var>{tanh(step.from_input + step.from_hidden())};
  });
}

constexpr Vec<Var> expand_gru(Span<Var> operands, Attributes attributes) {
  return run_cells(operands, {}, [&](const CellStep& step) {
    return gru_cell(step, attributes.as<ops::Gru>().resets_after, UsualActivations{});
  });
}

constexpr Vec<Var> expand_lstm(Span<Var> operands, Attributes /*attributes*/) {
  return run_cells(operands, {}, [](const CellStep& step) {
    return lstm_cell(step, {}, false, UsualActivations{});
  });
}

/// Samples are independent, and steps are not.
constexpr bool pad_recurrent(Padding& in) { return is_static({in[0].shape[0], in[0].shape[2]}); }

} // namespace detail

namespace ops {

// (x [steps, batch, inputs], weight [gates * hidden, inputs], recurrence [gates * hidden, hidden],
// bias [2 * gates * hidden], hidden state [batch, hidden], and an LSTM's cell state). The results
// are every step's hidden state [steps, batch, hidden], then the last states.

inline constexpr Op rnn = detail::built_in({.name = "rnn",
                                            .kind = Op::Kind::composite,
                                            .min_operands = 5,
                                            .infer = detail::infer_recurrent<1>,
                                            .expand = detail::expand_rnn,
                                            .padding = detail::pad_recurrent});

/// The gates are update, reset and candidate.
inline constexpr Op gru = detail::built_in({.name = "gru",
                                            .kind = Op::Kind::composite,
                                            .min_operands = 5,
                                            .attributes = fields_of<Gru>,
                                            .infer = detail::infer_recurrent<3>,
                                            .expand = detail::expand_gru,
                                            .padding = detail::pad_recurrent});

/// The gates are input, output, forget and candidate.
inline constexpr Op lstm = detail::built_in({.name = "lstm",
                                             .kind = Op::Kind::composite,
                                             .min_operands = 6,
                                             .infer = detail::infer_recurrent<4>,
                                             .expand = detail::expand_lstm,
                                             .padding = detail::pad_recurrent});

} // namespace ops

namespace detail {

constexpr bool is_recurrent(const Op& op) {
  return op == ops::rnn || op == ops::gru || op == ops::lstm;
}

/// Puts the gates along axis 0 in another order. For weights this happens at load.
constexpr Var reorder_gates(Var gates, IntSpan order) {
  if (gates.rank() == 0 || gates.extent(0) % order.size() != 0) return gates;
  const Index width = gates.extent(0) / order.size();
  Vec<Var> parts;
  for (const Index gate : order)
    parts.push_back(tenon::slice(gates, 0, gate * width, (gate + 1) * width));
  return tenon::concat(parts, 0);
}

/// `ops::gru` or `ops::lstm` on (x, weight_ih, weight_hh, bias_ih, bias_hh, state...), as PyTorch
/// has them. The results are the output of each step that x has, then the last states.
constexpr Vec<Var> recurrent_layer(const Op& op, Span<Var> given) {
  const Var x = given[0];
  Ints onnx_order{1, 0, 2};
  if (op == ops::lstm) onnx_order = {0, 3, 1, 2};
  Vec<Var> operands{x.rank() == 2 ? tenon::unsqueeze(x, {0}) : x,
                    reorder_gates(given[1], onnx_order), reorder_gates(given[2], onnx_order)};
  operands.push_back(
      tenon::concat({reorder_gates(given[3], onnx_order), reorder_gates(given[4], onnx_order)}, 0));
  operands.append(given.from(5));
  const Var all = op == ops::lstm ? x.graph().add(op, operands)
                                  : x.graph().add(op, operands, ops::Gru{.resets_after = true});
  if (!fault_of(x.graph()).empty()) return Vec<Var>::filled(given.size() - 4, x);
  Vec<Var> results = results_of(all);
  if (x.rank() == 2) results[0] = results[1];
  return results;
}

} // namespace detail

/// `ops::rnn`: every step's hidden state, of which `result(1)` is the last.
///
///     const Var last = rnn(x, weight, recurrence, bias, hidden).result(1);
constexpr Var rnn(Var x, Var weight, Var recurrence, Var bias, Var hidden) {
  return x.graph().add(ops::rnn, {x, weight, recurrence, bias, hidden});
}

TENON_TYPED_AS(rnn, (class = void), detail::Plain<ops::rnn>)

/// PyTorch's GRU, with its weights. x is [batch, inputs] for one step, or [steps, batch, inputs].
/// Gives the output of each step and the last hidden state. The state belongs to the caller, who
/// passes one tensor to a model as both an input and an output.
///
///     const auto [y, next] = gru(x, weight_ih, weight_hh, bias_ih, bias_hh, hidden);
constexpr std::tuple<Var, Var> gru(Var x, Var weight_ih, Var weight_hh, Var bias_ih, Var bias_hh,
                                   Var hidden) {
  const Vec<Var> results =
      detail::recurrent_layer(ops::gru, {x, weight_ih, weight_hh, bias_ih, bias_hh, hidden});
  return {results[0], results[1]};
}

/// PyTorch's LSTM, likewise. The last cell state comes third.
///
///     const auto [y, next_hidden, next_cell] = lstm(x, w_ih, w_hh, b_ih, b_hh, hidden, cell);
constexpr std::tuple<Var, Var, Var> lstm(Var x, Var weight_ih, Var weight_hh, Var bias_ih,
                                         Var bias_hh, Var hidden, Var cell) {
  const Vec<Var> results =
      detail::recurrent_layer(ops::lstm, {x, weight_ih, weight_hh, bias_ih, bias_hh, hidden, cell});
  return {results[0], results[1], results[2]};
}

namespace detail {

template <const Op& Layer, Index Result> struct Recurrent {
  static constexpr Var build(auto... operands) {
    return recurrent_layer(Layer, {operands...})[Result];
  }
};

/// After an error in the first result, the others are not tried, so it is reported once.
template <const Op& Layer, Index... States>
constexpr auto typed_recurrent(const auto&... operands) {
  const auto outputs = apply_to<Recurrent<Layer, 0>>(operands...);
  if constexpr (is_invalid<decltype(outputs)>)
    return std::tuple(outputs, ((void)States, outputs)...);
  else return std::tuple(outputs, apply_to<Recurrent<Layer, States>>(operands...)...);
}

} // namespace detail

template <detail::Typed... Xs>
  requires(sizeof...(Xs) == 6)
constexpr auto gru(const Xs&... operands) {
  return detail::typed_recurrent<ops::gru, 1>(operands...);
}

template <detail::Typed... Xs>
  requires(sizeof...(Xs) == 7)
constexpr auto lstm(const Xs&... operands) {
  return detail::typed_recurrent<ops::lstm, 1, 2>(operands...);
}

} // namespace tenon::inline TENON_ABI
