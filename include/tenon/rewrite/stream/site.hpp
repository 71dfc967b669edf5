// What a rule for streaming works with: one node of a graph over a whole signal of a fixed length.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/views.hpp>
#include <tenon/rewrite/stream/timeline.hpp>

namespace tenon::inline TENON_ABI::detail::streaming {

/// Appends the elements of a value, unless it depends on an input or on a weight that has none.
inline bool evaluate_numbers(const Graph& graph, NodeId id, Vec<double>& numbers) {
  Graph asking;
  Copier copier(graph, asking);
  Vec<bool> is_needed = Vec<bool>::filled(id + 1, false);
  is_needed[id] = true;
  for (NodeId at = id; at >= 0; --at) {
    const Node& node = graph[at];
    if (!is_needed[at]) continue;
    if (node.is(ops::input) || (node.is(ops::param) && !graph.value_of(node).has_value()))
      return false;
    for (const NodeId operand : node.operands) is_needed[operand] = true;
  }
  for (NodeId at = 0; at <= id; ++at)
    if (is_needed[at] && !copier.has(at)) copier.copy(at);
  asking.output("value", copier[id]);
  const Array value = evaluate(asking, {})[0];
  for (Index i = 0, count = value.size(); i < count; ++i) numbers.push_back(value.get<double>(i));
  return true;
}

class Site {
public:
  /// `is_refused` is set before an error that a longer signal would meet too.
  constexpr Site(const Graph& source, Graph& target, Index block_steps, bool& is_refused)
      : whole(source), graph(target), block(block_steps), copier(source, target),
        timeline(target, block_steps), uses(count_uses(source)),
        signals(Vec<Signal>::filled(source.size(), {})),
        is_summary(Vec<bool>::filled(source.size(), false)), is_refused_(is_refused) {}

  const Graph& whole;
  Graph& graph;
  const Index block;
  Copier copier; ///< has the values that are no signals
  Timeline timeline;
  const Ints uses;
  Vec<Signal> signals;
  /// For values such as a recurrent layer's last state, which are those of the signal so far.
  Vec<bool> is_summary;
  NodeId id = 0;

  constexpr const Node& node() const { return whole[id]; }
  constexpr const Node& operand(Index i) const { return whole[node().operands[i]]; }
  constexpr const Signal& signal(Index i = 0) const { return signals[node().operands[i]]; }
  constexpr Var fixed(Index i) const { return copier[node().operands[i]]; }

  template <class... Parts> [[noreturn]] void refuse(const Parts&... why) const {
    is_refused_ = true;
    fail(ErrorKind::unsupported, describe(node()), " cannot be streamed: ", why...);
  }

  [[noreturn]] void refuse_as_short() const {
    fail(ErrorKind::unsupported, describe(node()),
         " cannot be streamed: it leaves too few steps of the signal");
  }

  /// Only that operand may change with time.
  constexpr const Signal& only_signal(Index position = 0) const {
    for (Index i = 0; i < node().operands.size(); ++i)
      if (i != position && signal(i).has_value()) refuse("its operand ", i, " changes with time");
    return signal(position);
  }

  constexpr void require_stride(Index steps, Index stride) const {
    if (steps % stride != 0)
      refuse("it takes ", stride, " steps at a time, but a block brings it ", steps,
             "; try a block of ", block * (stride / std::gcd(steps, stride)));
  }

  /// The node's operator on x and its other operands, with its own attributes or with others.
  constexpr Var applied(Var x, Attributes attributes) const {
    Vec<Var> operands = copier.operands(id);
    operands[0] = x;
    return internals(graph).add_encoded(*node().op, operands, attributes);
  }
  constexpr Var applied(Var x) const { return applied(x, node().attributes); }

  /// The elements of a constant. During compilation, only a literal's are known.
  constexpr bool find_numbers(NodeId value, Vec<double>& numbers) const {
    const Node& source = whole[value];
    if (!source.is(ops::literal))
      return !std::is_constant_evaluated() && evaluate_numbers(whole, value, numbers);
    for (Index i = 0; i < source.size(); ++i) numbers.push_back(source.element<double>(i));
    return true;
  }

  /// Whether a value is a constant whose elements are all one number.
  constexpr bool find_number(NodeId value, double& number) const {
    while (is_view(whole[value])) value = whole[value].operands[0];
    Vec<double> numbers;
    if (!find_numbers(value, numbers) || numbers.empty()) return false;
    number = numbers[0];
    return numbers == Vec<double>::filled(numbers.size(), number);
  }

  constexpr bool is_zero(NodeId value) const {
    double number = 0;
    return find_number(value, number) && number == 0;
  }

  /// A value that is no signal, with the extent 1 on an axis along which it must not change. A
  /// negative axis is one that it lacks.
  constexpr Var steady(NodeId value, Index axis) const {
    const Node& source = whole[value];
    if (axis < 0 || source.shape[axis] == 1) return copier[value];
    const Ints shape = with_extent(source.shape, axis, 1);
    if (source.is(ops::expand)) {
      const NodeId inner = source.operands[0];
      return expand(steady(inner, axis - (source.rank() - whole[inner].rank())), shape);
    }
    Vec<double> numbers;
    if (!source.is_static() || source.size() == 0 || !find_numbers(value, numbers))
      refuse("it joins the signal with a value that has a fixed length in time");
    const Index inner = product(source.shape.from(axis + 1));
    Ints words;
    for (Index i = 0; i < numbers.size(); ++i) {
      const Index step = i / inner % source.shape[axis];
      if (step == 0) words.push_back(to_word(source.dtype, numbers[i]));
      else if (numbers[i] != numbers[i - inner])
        refuse("it joins the signal with a constant that changes with time");
    }
    return internals(graph).literal_from_words(source.dtype, shape, words);
  }

private:
  bool& is_refused_;
};

} // namespace tenon::inline TENON_ABI::detail::streaming
