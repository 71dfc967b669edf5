// Derivatives, as graphs like any other.
//
// Each function takes the names of inputs and weights; "@inputs" and "@params" stand for all the
// floating-point ones. The result keeps the graph's inputs and outputs and adds its own after them.
// For a declared graph the names are template arguments, and the result is a recipe.
#pragma once

#include <tenon/rewrite/derivatives/declared.hpp>

namespace tenon::inline TENON_ABI {

#define TENON_DERIVATIVE(NAME)                                                                     \
  template <class Deferred = void>                                                                 \
  constexpr Graph NAME(const Graph& graph, Span<std::string_view> names) {                         \
    return detail::differentiate<Deferred>(graph, names, detail::Derivative::NAME);                \
  }                                                                                                \
  template <detail::Say... Names, Recipe Net>                                                      \
  constexpr detail::DerivativeRecipe<Net, detail::Derivative::NAME, Names...> NAME(Net /*net*/) {  \
    return {};                                                                                     \
  }

/// Adds an output "NAME.grad" for each name: the gradient of the sum of the first output.
///
///     const Session session(grad(graph, {"@params"}));
///     Model<grad<"x", "w">(net)> backward(weights);
TENON_DERIVATIVE(grad)
/// The same, with that output weighted by one more input, "cotangent".
///
///     Session(vjp(graph, {"x"})).run({x, cotangent}); // y, x.grad
TENON_DERIVATIVE(vjp)
/// Forward mode. Adds an input "NAME.tangent" for each name, and an output "OUTPUT.tangent" for
/// each floating-point output.
///
///     Session(jvp(graph, {"x"})).run({x, tangent}); // y, y.tangent
TENON_DERIVATIVE(jvp)
/// `grad`, then an input "NAME.tangent" and an output "NAME.hvp" for each name: the product of the
/// Hessian with the tangents.
///
///     Session(hvp(graph, {"x"})).run({x, tangent}); // y, x.grad, x.hvp
TENON_DERIVATIVE(hvp)
/// Adds an output "NAME.jacobian" for each name, with the first output's axes and then its own.
///
///     Session(jacobian(graph, {"x"})).run({x}); // y, x.jacobian
TENON_DERIVATIVE(jacobian)

#undef TENON_DERIVATIVE

/// Inside a graph under construction: the gradient of the sum of `output` by each of `sources`,
/// which may be any of its floating-point values.
///
///     const Var force = -gradients(energy, {positions})[0];
template <class Deferred = void> constexpr Vec<Var> gradients(Var output, Span<Var> sources) {
  Vec<Var> values = sources;
  values.push_back(output);
  for (const Var value : values)
    if (!value.has_value() || &value.graph() != &output.graph() || !is_floating(value.dtype()))
      detail::fail("gradients: needs floating-point values of one graph");
  values = detail::pull_back<Deferred>({output}, {full_like(output, 1)}, sources);
  for (Index i = 0; i < values.size(); ++i) values[i] = detail::or_zeros(values[i], sources[i]);
  return values;
}

/// Inside a graph under construction: the derivative of each element of `output` by each element of
/// `source`, with the axes of the first and then those of the second. Both are floating-point.
///
///     const auto sensitivity = jacobian(observe(state), state);
template <class Deferred = void> constexpr Var jacobian(Var output, Var source) {
  if (!output.has_value() || !source.has_value() || &source.graph() != &output.graph() ||
      !is_floating(output.dtype()) || !is_floating(source.dtype()))
    detail::fail("jacobian: needs floating-point values of one graph");
  return detail::has_fault(output) ? output : detail::jacobian_between<Deferred>(output, source);
}
template <class T, Index... Rows, class U, Index... Columns>
constexpr Value<U, Rows..., Columns...> jacobian(Value<T, Rows...> output,
                                                 Value<U, Columns...> source) {
  if (detail::has_fault(output)) return Value<U, Rows..., Columns...>(output.var());
  return Value<U, Rows..., Columns...>(jacobian<detail::DeferredBy<T>>(output.var(), source.var()));
}

} // namespace tenon::inline TENON_ABI
