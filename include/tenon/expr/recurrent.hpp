// Typed recurrent layers, with PyTorch's weights: `weight_ih`, `weight_hh`, `bias_ih`, `bias_hh`.
//
// x is [batch, inputs] for one step, or [steps, batch, inputs] for a sequence. The state belongs to
// the caller, who passes one tensor to the model as both the input and the output, and resets it by
// assigning zero.
#pragma once

#include <tuple>

#include <tenon/expr/family.hpp>
#include <tenon/ops/recurrent.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

template <const Op& Layer, Index Result> struct Recurrent {
  static constexpr Var build(auto... operands) {
    return recurrent_layer(Layer, {operands...})[Result];
  }
};

} // namespace detail

/// `gru(x, weight_ih, weight_hh, bias_ih, bias_hh, hidden)` gives the output of each step and the
/// last hidden state.
template <detail::Typed... Operands>
  requires(sizeof...(Operands) == 6)
constexpr auto gru(const Operands&... operands) {
  const auto outputs = detail::apply_to<detail::Recurrent<ops::gru, 0>>(operands...);
  if constexpr (detail::is_invalid<decltype(outputs)>)
    return std::tuple<detail::Invalid, detail::Invalid>();
  else return std::tuple(outputs, detail::apply_to<detail::Recurrent<ops::gru, 1>>(operands...));
}

/// `lstm(x, weight_ih, weight_hh, bias_ih, bias_hh, hidden, cell)` gives the output of each step,
/// and the last hidden and cell states.
template <detail::Typed... Operands>
  requires(sizeof...(Operands) == 7)
constexpr auto lstm(const Operands&... operands) {
  const auto outputs = detail::apply_to<detail::Recurrent<ops::lstm, 0>>(operands...);
  if constexpr (detail::is_invalid<decltype(outputs)>)
    return std::tuple<detail::Invalid, detail::Invalid, detail::Invalid>();
  else
    return std::tuple(outputs, detail::apply_to<detail::Recurrent<ops::lstm, 1>>(operands...),
                      detail::apply_to<detail::Recurrent<ops::lstm, 2>>(operands...));
}

} // namespace tenon::inline TENON_ABI
