#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <sstream>

#include <tenon/eval/evaluate.hpp>
#include <tenon/grad.hpp>
#include <tenon/train/check_gradients.hpp>
#include <tenon/train/initializers.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

inline DType in_double(DType dtype) { return is_floating(dtype) ? DType::f64 : dtype; }

/// Always a copy, so that the checker may nudge it.
inline Array in_double(const Array& array) {
  if (!is_floating(array.dtype())) return array;
  const Array wide = Array::uninitialized(DType::f64, array.shape());
  for (Index i = 0; i < array.size(); ++i) wide.set(i, array.get<double>(i));
  return wide;
}

inline bool is_custom(const Node& node) { return !node.op->is_built_in; }

inline bool has_custom_operator(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (is_custom(graph[id]) ||
        std::ranges::any_of(graph.subgraphs(graph[id]), has_custom_operator))
      return true;
  return false;
}

/// Copies a node with the types that it has, between casts.
inline void copy_in_own_types(Copier& copier, NodeId id) {
  const Node& node = copier.source[id];
  Vec<Var> operands = copier.operands(id);
  for (Index i = 0; i < operands.size(); ++i)
    operands[i] = cast(operands[i], copier.source[node.operands[i]].dtype);
  Vec<Var> results = results_of(
      internals(copier.target)
          .add_encoded(*node.op, operands, node.attributes, copier.source.subgraphs(node)));
  for (Var& result : results) result = cast(result, in_double(result.dtype()));
  copier.bind_results(id, results);
}

inline Graph in_double(const Graph& graph, bool spares_custom) {
  Graph wide = graph.empty_like();
  Copier copier(graph, wide);
  for (const NodeId id : graph.inputs())
    copier.bind(id, wide.input(graph[id].name, in_double(graph[id].dtype), graph[id].shape));
  for (const NodeId id : graph.params())
    copier.bind(id, wide.param(graph[id].name, in_double(bound_value(graph, graph[id]))));
  copier.for_each_needed([&](NodeId id) {
    const Node& node = graph[id];
    Vec<Graph> subgraphs;
    for (const Graph& subgraph : graph.subgraphs(node))
      subgraphs.push_back(in_double(subgraph, spares_custom));
    if (node.is(ops::literal)) copier.bind(id, make_literal(wide, in_double(literal_value(node))));
    else if (node.is(ops::cast))
      copier.bind(id, cast(copier.operands(id)[0], in_double(node.dtype)));
    else if (spares_custom && is_custom(node)) copy_in_own_types(copier, id);
    else copier.copy(id, subgraphs);
  });
  copier.copy_outputs();
  return wide;
}

class GradientChecker {
public:
  GradientChecker(const Graph& graph, Span<Array> inputs, const GradientCheckOptions& options,
                  bool spares_custom)
      : graph_(in_double(graph, spares_custom)), options_(options), random_(options.seed) {
    check_inputs(graph, inputs);
    for (const Array& input : inputs) inputs_.push_back(in_double(input));
  }

  GradientCheck check(NameSpan names) {
    const Graph backward = vjp(graph_, names);
    cotangent_ = init::uniform(evaluate(graph_, inputs_)[0].shape(), 1, random_(), DType::f64);
    Vec<Array> arguments = inputs_;
    arguments.push_back(cotangent_);
    const Vec<Array> results = evaluate(backward, arguments);
    Index next = graph_.outputs().size();
    for (const NodeId id : resolve_names(graph_, names)) compare(graph_[id], results[next++]);
    return verdict_;
  }

private:
  void compare(const Node& source, const Array& gradient) {
    const Array& values = source.is(ops::input) ? inputs_[source.payload] : graph_.value_of(source);
    if (gradient.shape() != values.shape())
      fail("the gradient by '", source.name, "' has the shape ", describe(gradient.shape()),
           " instead of ", describe(values.shape()));
    const bool takes_all = values.size() <= options_.most_elements;
    for (Index turn = 0; turn < lesser(values.size(), options_.most_elements); ++turn) {
      const Index i = takes_all ? turn : static_cast<Index>(random_() >> 1U) % values.size();
      note(source.name, i, gradient.get<double>(i), measured_slope(values, i));
    }
  }

  double measured_slope(const Array& values, Index i) const {
    const auto value = values.get<double>(i);
    const double step = options_.step * std::max(1.0, std::fabs(value));
    values.set(i, value + step);
    const Array above = evaluate(graph_, inputs_)[0].clone();
    values.set(i, value - step);
    const Array below = evaluate(graph_, inputs_)[0].clone();
    values.set(i, value);
    if (above.shape() != cotangent_.shape() || below.shape() != cotangent_.shape())
      return std::numeric_limits<double>::quiet_NaN();
    double rise = 0;
    for (Index j = 0; j < above.size(); ++j)
      if (above.get<double>(j) != below.get<double>(j))
        rise += cotangent_.get<double>(j) * (above.get<double>(j) - below.get<double>(j));
    return rise / (2 * step);
  }

  void note(std::string_view name, Index i, double derived, double measured) {
    double error = std::fabs(derived - measured) / std::max(1.0, std::fabs(measured));
    if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
    if (error <= verdict_.worst_error && !verdict_.description.empty()) return;
    std::ostringstream text;
    text.precision(10);
    text << "element " << i << " of '" << name << "' has the gradient " << derived
         << ", and finite differences give " << measured;
    verdict_ = {error <= options_.tolerance, error, text.str()};
  }

  Graph graph_;
  GradientCheckOptions options_;
  std::mt19937_64 random_;
  Vec<Array> inputs_;
  Array cotangent_;
  GradientCheck verdict_;
};

} // namespace detail

TENON_DECL GradientCheck check_gradients(const Graph& graph, Span<Array> inputs,
                                         Span<std::string_view> names,
                                         const GradientCheckOptions& options) {
  if (!(options.step > 0) || options.most_elements < 1)
    detail::fail(ErrorKind::bad_input,
                 "check_gradients: 'step' and 'most_elements' must be positive");
  GradientCheck verdict;
  const auto check_in_double = [&] {
    verdict = detail::GradientChecker(graph, inputs, options, false).check(names);
  };
  if (!detail::has_custom_operator(graph)) check_in_double();
  else if (!detail::is_accepted(check_in_double)) {
    // Near the cube root of float32's precision, its rounding and the curvature each add about
    // 1e-5.
    constexpr double least_step = 1.0 / 256;
    constexpr double least_tolerance = 1e-3;
    GradientCheckOptions coarse = options;
    coarse.step = std::max(options.step, least_step);
    coarse.tolerance = std::max(options.tolerance, least_tolerance);
    verdict = detail::GradientChecker(graph, inputs, coarse, true).check(names);
  }
  return verdict;
}

} // namespace tenon::inline TENON_ABI
