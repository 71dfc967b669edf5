// Typed recurrent layers, with PyTorch's weights: `weight_ih`, `weight_hh`, `bias_ih`, `bias_hh`.
//
// x is [batch, inputs] for one step, or [steps, batch, inputs] for a sequence. The state belongs to
// the caller, who passes one tensor to the model as both the input and the output, and resets it by
// assigning zero.
#pragma once

#include <tuple>

#include <tenon/expr/family.hpp>
#include <tenon/ops/recurrent.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

/// Puts the gates along axis 0 in another order. For weights this happens at load.
constexpr Var reorder_gates(Var gates, IntSpan order) {
  if (gates.rank() == 0 || gates.extent(0) % order.size() != 0) return gates;
  const Index width = gates.extent(0) / order.size();
  Vec<Var> parts;
  for (const Index gate : order)
    parts.push_back(tenon::slice(gates, 0, gate * width, (gate + 1) * width));
  return tenon::concat(parts, 0);
}

/// Result 0 is the hidden state after each step that x has; the others are the last states.
template <bool IsLstm, Index Result> struct Recurrent {
  static constexpr Var build(Var x, Var weight_ih, Var weight_hh, Var bias_ih, Var bias_hh,
                             auto... state) {
    Ints order{1, 0, 2};
    if (IsLstm) order = {0, 3, 1, 2};
    const Var steps = x.rank() == 2 ? tenon::unsqueeze(x, {0}) : x;
    const Var weight = reorder_gates(weight_ih, order);
    const Var recurrence = reorder_gates(weight_hh, order);
    const Var bias =
        tenon::concat({reorder_gates(bias_ih, order), reorder_gates(bias_hh, order)}, 0);
    Var all;
    if constexpr (IsLstm) all = tenon::lstm(steps, weight, recurrence, bias, state...);
    else all = tenon::gru(steps, weight, recurrence, bias, state...);
    if (!fault_of(x.graph()).empty()) return x;
    return Result == 0 && x.rank() == 2 ? all.result(1) : all.result(Result);
  }
};

} // namespace detail

/// `gru(x, weight_ih, weight_hh, bias_ih, bias_hh, hidden)` gives the output of each step and the
/// last hidden state.
template <detail::Typed... Operands>
  requires(sizeof...(Operands) == 6)
constexpr auto gru(const Operands&... operands) {
  const auto outputs = detail::apply_to<detail::Recurrent<false, 0>>(operands...);
  if constexpr (detail::is_invalid<decltype(outputs)>)
    return std::tuple<detail::Invalid, detail::Invalid>();
  else return std::tuple(outputs, detail::apply_to<detail::Recurrent<false, 1>>(operands...));
}

/// `lstm(x, weight_ih, weight_hh, bias_ih, bias_hh, hidden, cell)` gives the output of each step,
/// and the last hidden and cell states.
template <detail::Typed... Operands>
  requires(sizeof...(Operands) == 7)
constexpr auto lstm(const Operands&... operands) {
  const auto outputs = detail::apply_to<detail::Recurrent<true, 0>>(operands...);
  if constexpr (detail::is_invalid<decltype(outputs)>)
    return std::tuple<detail::Invalid, detail::Invalid, detail::Invalid>();
  else
    return std::tuple(outputs, detail::apply_to<detail::Recurrent<true, 1>>(operands...),
                      detail::apply_to<detail::Recurrent<true, 2>>(operands...));
}

} // namespace tenon::inline TENON_ISA
