// Seeded numbers, shapes and leaves for a graph under construction, and the values of its nodes.
#pragma once

#include <cmath>
#include <optional>

#include <support/dice.hpp>
#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/elementwise.hpp>

namespace support {

using namespace tenon;

/// An operand, or what to make one from.
struct Slot {
  enum class Source : std::uint8_t { any, input, fixed, number };

  Var value = {};
  Source source = Source::any;
  std::optional<double> number = {};
};

class RandomSource : public Dice {
public:
  RandomSource(Graph& target, unsigned seed) : Dice(seed), graph(target) {}

  Graph& graph;
  Vec<Array> inputs;
  DType usual_dtype = DType::f32;
  Ints usual_shape;                ///< what an operand that nothing constrains mostly gets
  bool has_symbols = false;        ///< whether inputs leave some extents open
  bool has_special_values = false; ///< whether inputs hold NaN, infinity and negative zero

  bool hides_inputs = false; ///< whether each input is put behind a node that changes nothing

  Ints permutation(Index count) {
    Ints order = detail::iota(0, count);
    for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
    return order;
  }

  /// Mostly small extents, and now and then one that spans several vectors.
  Ints any_shape(Index rank) {
    Ints shape = numbers(rank, 1, 5);
    if (rank > 0 && one_in(3)) shape[between(0, rank - 1)] = pick<Index>({7, 8, 16, 19, 33});
    return shape;
  }

  /// What the node holds for `inputs`.
  Array value_of(Var value) {
    while (values_.size() <= value.id()) evaluate_next();
    return values_[value.id()];
  }
  Ints actual_shape(Var value) { return value_of(value).shape(); }

  /// Floats are eighths, so that they are exact in every type.
  Var leaf(DType dtype, IntSpan shape, Slot::Source source, double low = -2, double high = 2) {
    Array array(dtype, shape);
    if (is_unsigned(dtype) || dtype == DType::boolean) low = std::max(low, 0.0);
    const double step = is_floating(dtype) ? 0.125 : 1;
    const auto draw = [&] {
      return step * static_cast<double>(
                        between(static_cast<Index>(low / step), static_cast<Index>(high / step)));
    };
    const double first = draw();
    for (Index i = 0; i < array.size(); ++i)
      array.set(i, source == Slot::Source::number ? first : draw());
    if (source == Slot::Source::any) source = one_in(2) ? Slot::Source::input : Slot::Source::fixed;
    if (source == Slot::Source::input) return input(array);
    if (source == Slot::Source::number) return detail::make_literal(graph, array);
    return graph.param(Text("w", graph.params().size()), array);
  }

private:
  Var input(const Array& array) {
    Ints declared = array.shape();
    for (Index& extent : declared)
      if (has_symbols && one_in(3)) extent = one_in(3) ? unknown : graph.symbol(Text("n", extent));
    const double infinity = std::numeric_limits<double>::infinity();
    for (Index i = 0; i < array.size() && has_special_values && is_floating(array.dtype()); ++i)
      if (one_in(6)) array.set(i, pick({-0.0, 0.0, infinity, -infinity, std::nan("")}));
    inputs.push_back(array);
    const Var x = graph.input(Text("x", graph.inputs().size()), array.dtype(), declared);
    return hides_inputs ? max(x, x) : x;
  }

  /// A node that cannot be evaluated keeps an empty array, and so do those that use it.
  void evaluate_next() {
    const Node& node = graph[values_.size()];
    values_.push_back({});
    Vec<Array> operands;
    for (const NodeId operand : node.operands) {
      if (!values_[operand].has_value()) return;
      operands.push_back(values_[operand]);
    }
    if (node.is(ops::input)) values_.back() = inputs[node.payload];
    else if (node.is(ops::param)) values_.back() = graph.value_of(node);
    else if (node.is(ops::literal)) values_.back() = detail::literal_value(node);
    else values_.back() = detail::evaluate_node(graph, node, operands)[0];
  }

  Vec<Array> values_;
};

} // namespace support
