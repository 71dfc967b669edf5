// Finds the values in which a change of one bit may decide a rounding or a comparison. Sums of
// small whole numbers are exact as they are written, and so are their ties; regrouped, they are
// not.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/dynamic_quantize.hpp>
#include <tenon/ops/tree_ensemble.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr bool is_product(const Op& op) {
  return op == ops::conv || op == ops::matmul || op == ops::conv_transpose;
}

class Jumps {
public:
  enum class Count : std::uint8_t {
    all,
    /// Not rankings, signs and thresholds, which all of a gradient graph's layers come before.
    only_ties,
  };

  /// `ends_in_jump` is for a subgraph: see `follows_subgraphs`.
  constexpr explicit Jumps(const Graph& graph, Count count = Count::all, bool ends_in_jump = false)
      : graph_(graph), count_(count), ends_in_jump_(ends_in_jump) {}

  /// The node that `is_ahead` is about.
  NodeId current = no_node;
  bool was_asked = false; ///< set by `is_ahead`

  /// Whether the node reaches an operator that jumps, with no product on the way. A network that
  /// ends in a choice thus has only its last layer left as it is written.
  constexpr bool is_ahead() {
    was_asked = true;
    if (reaches_.empty()) survey();
    return reaches_[current];
  }

  /// Whether a jump is ahead of what the subgraphs of that node give.
  constexpr bool follows_subgraphs(NodeId id) {
    if (reaches_.empty()) survey();
    // A jump inside a loop is ahead of the trip before.
    for (const Graph& body : graph_.subgraphs(graph_[id]))
      if (jumps_inside(body)) return true;
    for (NodeId result = id; result < id + graph_[id].result_count; ++result)
      if (reaches_[result]) return true;
    return false;
  }

private:
  constexpr void survey() {
    const Ints uses = count_uses(graph_);
    Ints kinks = Ints::filled(graph_.size(), 0);
    reaches_ = Vec<bool>::filled(graph_.size(), false);
    Vec<bool> nears_edge = reaches_;
    for (const Graph::Output& output : graph_.outputs())
      reaches_[output.id] = ends_in_jump_ && is_floating(graph_[output.id].dtype);
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const Node& node = graph_[id];
      if (uses[id] == kinks[id] || is_product(*node.op) || is_attention(*node.op)) continue;
      if (is_kink(node)) ++kinks[node.operands[0]];
      if (has_edge(node) || (nears_edge[id] && passes_edge(node)))
        for (const NodeId operand : node.operands) nears_edge[operand] = true;
      if (reaches_[id] || jumps(node))
        for (const NodeId operand : node.operands)
          if (is_floating(graph_[operand].dtype)) reaches_[operand] = true;
    }
    for (NodeId id = 0; id < graph_.size(); ++id) reaches_[id] = reaches_[id] || nears_edge[id];
  }

  /// Whether its function is NaN just beyond a value at which it is finite.
  constexpr bool has_edge(const Node& node) const {
    using enum Function;
    const Function function = node.op->function;
    if (function == pow) return is_fraction(graph_[node.operands[1]]);
    return function == sqrt || function == log || function == log1p || function == asin ||
           function == acos || function == acosh || function == atanh;
  }

  /// Whether it is known to be one number that is not whole.
  constexpr bool is_fraction(const Node& node) const {
    if (node.is(ops::cast)) return is_fraction(graph_[node.operands[0]]);
    if (node.size() != 1) return false;
    double number = 0;
    if (node.is(ops::literal)) number = node.element<double>(0);
    else if (node.is(ops::param) && !std::is_constant_evaluated() &&
             graph_.value_of(node).has_value())
      number = graph_.value_of(node).get<double>(0);
    return number != static_cast<double>(convert<Index>(number));
  }

  /// Only through plain arithmetic, choosing and rearranging; a square or a mean, as in a norm,
  /// ends it.
  static constexpr bool passes_edge(const Node& node) {
    using enum Function;
    if (node.is(ops::mul)) return node.operands[0] != node.operands[1];
    const Function function = node.op->function;
    return is_between(function, add, div) || is_between(function, min, max) || function == neg ||
           function == relu || function == clip || function == where || node.is(ops::reshape) ||
           node.is(ops::transpose) || node.is(ops::slice) || node.is(ops::concat) ||
           node.is(ops::reduce_min) || node.is(ops::reduce_max);
  }

  /// Whether something in a subgraph jumps on a floating-point value.
  constexpr bool jumps_inside(const Graph& body) const {
    const Jumps inner(body, count_);
    for (NodeId id = 0; id < body.size(); ++id)
      for (const NodeId operand : body[id].operands)
        if (is_floating(body[operand].dtype) && inner.jumps(body[id])) return true;
    return false;
  }

  /// For a node whose operand is floating-point.
  constexpr bool jumps(const Node& node) const {
    using enum Function;
    const Function function = node.op->function;
    for (const Graph& body : graph_.subgraphs(node))
      if (jumps_inside(body)) return true;
    if (count_ == Count::only_ties) {
      if (is_between(function, equal, less_equal))
        return graph_[node.operands[0]].size() != 1 && graph_[node.operands[1]].size() != 1;
      if (function == cast || node.is(ops::quantize) || node.is(ops::dynamic_quantize))
        return is_integer(node.dtype);
      return is_between(function, floor, round) || node.is(ops::argmax) || node.is(ops::argmin);
    }
    if (is_between(function, sign, round) || is_between(function, mod, fmod)) return true;
    if (node.is(ops::tree_ensemble)) return true;
    return !is_floating(node.dtype) && !node.is(ops::shape_of) &&
           !is_between(function, is_nan, is_inf);
  }

  /// Whether it chooses a value by its own sign, as a leaky ReLU does, whose sides meet at zero.
  constexpr bool is_kink(const Node& node) const {
    if (!node.is(ops::where)) return false;
    const Node& condition = graph_[node.operands[0]];
    if (!is_between(condition.op->function, Function::less, Function::less_equal)) return false;
    for (Index side = 0; side < 2; ++side) {
      const Node& bound = graph_[condition.operands[side]];
      if (bound.is(ops::literal) && bound.size() == 1 && bound.element<double>(0) == 0)
        return node.operands.from(1).contains(condition.operands[1 - side]);
    }
    return false;
  }

  const Graph& graph_;
  Count count_;
  bool ends_in_jump_;
  Vec<bool> reaches_;
};

} // namespace tenon::inline TENON_ABI::detail
