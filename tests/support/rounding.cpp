#include "support/rounding.hpp"

#include <cmath>
#include <random>

#include <doctest/doctest.h>

#include <tenon/eval/evaluate.hpp>
#include <tenon/rewrite/jumps.hpp>

namespace support {
namespace {

using namespace tenon;
using detail::Function;

constexpr unsigned pairs_of_trials = 4;
constexpr double tolerated_movements = 4;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The spacing of a type's numbers at 1, and the ends of its normal range.
struct Format {
  double epsilon;
  double least;
  double greatest;
};

template <class T> constexpr Format format_of() {
  using Limits = std::numeric_limits<T>;
  return {Limits::epsilon(), Limits::min(), Limits::max()};
}

Format format_of(DType dtype) {
  if (dtype == DType::f16) return {0x1p-10, 0x1p-14, 65504};
  if (dtype == DType::bf16) return {0x1p-7, 0x1p-126, 0x1.fep127};
  return dtype == DType::f32 ? format_of<float>() : format_of<double>();
}

bool adds_up(const Node& node) {
  return detail::is_product(*node.op) || node.is(ops::reduce_sum) || node.is(ops::reduce_mean) ||
         node.is(ops::average_pool);
}

bool rounds(const Node& node) {
  using enum Function;
  const Function function = node.op->function;
  return adds_up(node) || node.is(ops::reduce_prod) ||
         (is_real_function(function) && function != relu) || is_between(function, add, div) ||
         function == pow;
}

/// Which of two equal zeros these give depends on the order of their loops.
bool picks_a_zero(const Node& node) {
  return node.is(ops::reduce_min) || node.is(ops::reduce_max) || node.is(ops::max_pool);
}

Array finite_magnitudes(const Array& array) {
  if (!is_floating(array.dtype())) return array;
  Array magnitudes(DType::f64, array.shape());
  for (Index i = 0; i < array.size(); ++i)
    if (const auto value = array.get<double>(i); std::isfinite(value))
      magnitudes.set(i, std::fabs(value));
  return magnitudes;
}

/// One disturbed evaluation. The two trials of a pair are disturbed in opposite directions.
class RoundedRun final : public DynamicCall {
public:
  RoundedRun(std::mt19937& random, double direction) : random_(random), direction_(direction) {}

  Vec<Array> run(const Graph& graph, Span<Array> inputs) const {
    const Ints uses = detail::count_uses(graph);
    Vec<Array> values = Vec<Array>::filled(graph.size(), {});
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (uses[id] == 0) continue;
      if (node.is(ops::input)) values[id] = inputs[node.payload];
      if (node.is(ops::param)) values[id] = graph.value_of(node);
      if (node.is(ops::literal)) values[id] = detail::literal_value(node);
      if (node.op->kind == Op::Kind::leaf) continue;
      Vec<Array> given;
      for (const NodeId operand : node.operands) given.push_back(values[operand]);
      const Vec<Array> results = run_node(graph, node, given);
      for (Index i = 0; i < results.size(); ++i) values[id + i] = results[i];
    }
    Vec<Array> outputs;
    for (const Graph::Output& output : graph.outputs()) outputs.push_back(values[output.id]);
    return outputs;
  }

  Vec<Array> run_subgraph(int index, Span<Array> inputs) const override {
    return run(subgraphs[index], inputs);
  }

private:
  Vec<Array> run_node(const Graph& graph, const Node& node, Span<Array> given) const {
    if (node.op->kind == Op::Kind::composite) return run_expansion(graph, node, given);
    if (node.op->kind == Op::Kind::dynamic) {
      RoundedRun inner(random_, direction_);
      return detail::evaluate_dynamic(graph, node, given, {}, inner);
    }
    Vec<Array> results = detail::evaluate_node(graph, node, given);
    if (is_floating(node.dtype) && (rounds(node) || picks_a_zero(node)))
      disturb(graph, node, given, results[0]);
    return results;
  }

  Vec<Array> run_expansion(const Graph& graph, const Node& node, Span<Array> given) const {
    Graph expansion;
    const Var instance = detail::instantiate(expansion, graph, node, given);
    for (const Var result : node.op->expand(detail::operands_of(instance), node.attributes))
      expansion.output("", result);
    Vec<Array> inputs;
    for (Index i = 0; i < given.size(); ++i)
      if (!node.op->decides_shape(i)) inputs.push_back(given[i]);
    return run(expansion, inputs);
  }

  /// What each element's error is in proportion to, if that is not the element itself.
  static Array sizes_of_terms(const Graph& graph, const Node& node, Span<Array> given) {
    Vec<Array> magnitudes;
    for (const Array& operand : given) magnitudes.push_back(finite_magnitudes(operand));
    if (adds_up(node)) return detail::evaluate_node(graph, node, magnitudes)[0];
    // These multiply by a gate that is a difference, and is zero long before -16.
    if (!node.is(ops::gelu) && !node.is(ops::gelu_tanh) && !node.is(ops::hard_swish)) return {};
    for (double& size : magnitudes[0].values<double>()) size = size < 16 ? size : 0;
    return magnitudes[0];
  }

  void disturb(const Graph& graph, const Node& node, Span<Array> given, const Array& result) const {
    const Format stored = format_of(node.dtype);
    const Format working = format_of(detail::working_type(node.dtype));
    const Array terms = sizes_of_terms(graph, node, given);
    // The functions are right to a few units in the last place, and a product has many factors.
    const double roundings = node.is(ops::reduce_prod) ? 8 : 3;
    const double share = std::fmax(stored.epsilon, roundings * working.epsilon);
    // Exponentials give zero in place of the subnormal numbers, and their products a little sooner.
    const double floor = std::fmax(stored.least * stored.epsilon, 128 * working.least);
    const bool is_logistic = node.is(ops::sigmoid) || node.is(ops::silu);
    for (Index i = 0; i < result.size(); ++i) {
      const double step = direction_ * (static_cast<double>(random_() % 1024) / 1024 + 0.5) *
                          (random_() % 2 == 0 ? 1 : -1);
      const auto value = result.get<double>(i);
      const double size = terms.has_value() ? terms.get<double>(i) : 0;
      if (size > working.greatest) {
        // Whether such a sum overflows depends on its order.
        result.set(i, step > 0 ? std::nan("") : 0);
      } else if (value == 0 && size == 0 && !is_logistic) {
        if (adds_up(node) || picks_a_zero(node)) result.set(i, std::copysign(0.0, step));
      } else if (std::isfinite(value) && rounds(node)) {
        const double error = std::fabs(value) * share + size * roundings * working.epsilon + floor;
        result.set(i, value + step * error);
      }
    }
  }

  std::mt19937& random_;
  double direction_;
};

/// Infinite between a number and what is not one.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::fabs(a - b) : infinity;
}

/// The node whose elements a view only rearranges.
const Node& behind_views(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool is_view = node.is(ops::reshape) || node.is(ops::transpose) || node.is(ops::slice) ||
                       node.is(ops::expand) || node.is(ops::gather);
  return is_view ? behind_views(graph, node.operands[0]) : node;
}

/// What an output's own last rounding moves it by. In a few trials, earlier errors may by chance
/// cancel that every time.
Array last_rounding(const Node& node, const Array& value) {
  Array movements(DType::f64, value.shape());
  const bool is_rounded =
      is_floating(node.dtype) && (rounds(node) || node.op->kind == Op::Kind::composite);
  for (Index i = 0; is_rounded && i < value.size(); ++i)
    if (const auto element = value.get<double>(i); std::isfinite(element))
      movements.set(i, std::fabs(element) * format_of(node.dtype).epsilon / 2);
  return movements;
}

} // namespace

Expectation::Expectation(const Graph& graph, Span<Array> inputs)
    : values_(evaluate(graph, inputs)) {
  for (Index k = 0; k < values_.size(); ++k)
    movements_.push_back(last_rounding(behind_views(graph, graph.outputs()[k].id), values_[k]));
  for (unsigned trial = 0; trial < 2 * pairs_of_trials; ++trial) {
    std::mt19937 random(trial / 2);
    const Vec<Array> moved = RoundedRun(random, trial % 2 == 0 ? 1 : -1).run(graph, inputs);
    for (Index k = 0; k < values_.size(); ++k) {
      double* movement = movements_[k].values<double>().data();
      for (Index i = 0; i < values_[k].size(); ++i)
        movement[i] =
            std::fmax(movement[i], distance(moved[k].get<double>(i), values_[k].get<double>(i)));
    }
  }
  for (const Array& movements : movements_) {
    elements_ += movements.size();
    for (const double movement : movements.values<double>()) judged_ += movement < infinity ? 1 : 0;
  }
}

void Expectation::check(Span<Array> outputs) const {
  REQUIRE(outputs.size() == values_.size());
  for (Index k = 0; k < values_.size(); ++k) {
    REQUIRE(detail::describe(outputs[k].dtype(), outputs[k].shape()) ==
            detail::describe(values_[k].dtype(), values_[k].shape()));
    for (Index i = 0; i < values_[k].size(); ++i) {
      const auto got = outputs[k].get<double>(i);
      const auto wanted = values_[k].get<double>(i);
      const double tolerance = tolerated_movements * movements_[k].get<double>(i);
      if (distance(got, wanted) <= tolerance) continue;
      FAIL_CHECK("output ", k, ", element ", i, " is ", got, " but should be ", wanted,
                 ": it is off by ", got - wanted, ", and may be by ", tolerance);
      return;
    }
  }
}

} // namespace support
