// A loop that only appends to a carried value would need a plan for every length, and copy it all
// on every trip. It collects the pieces instead, and they are joined after the last.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/concat.hpp>
#include <tenon/ops/transpose.hpp>
#include <tenon/rewrite/control_flow.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// The carried values that the body only appends a piece of a steady shape to.
constexpr Ints appended_values(const Graph& graph, const Node& loop) {
  Ints found;
  const Graph& body = graph.subgraphs(loop)[0];
  const Ints uses = count_uses(body);
  for (Index i = 0; i < loop.attributes.as<ops::Loop>().carried; ++i) {
    const NodeId before = body.inputs()[1 + i];
    const NodeId after = body.outputs()[1 + i].id;
    const Node& join = body[after];
    if (join.is(ops::concat) && join.operands.size() == 2 && join.operands[0] == before &&
        uses[before] == 1 && uses[after] == 1 && join.rank() < max_rank &&
        !body[join.operands[1]].shape.contains(unknown) && body[join.operands[1]].size() != 0)
      found.push_back(i);
  }
  return found;
}

/// The body without those carried values, and with their pieces as its last items.
constexpr Graph collecting_body(const Graph& body, IntSpan appended) {
  Graph collecting = body.empty_like();
  Copier copier(body, collecting);
  Vec<bool> is_dropped = Vec<bool>::filled(body.size(), false);
  for (const Index i : appended)
    is_dropped[body.inputs()[1 + i]] = is_dropped[body.outputs()[1 + i].id] = true;
  for (const NodeId id : body.inputs())
    if (!is_dropped[id]) copier.copy(id);
  copier.for_each_needed([&](NodeId id) {
    if (!is_dropped[id]) copier.copy(id);
  });
  for (const Graph::Output& output : body.outputs())
    if (!is_dropped[output.id]) add_subgraph_outputs(collecting, {copier[output.id]});
  for (const Index i : appended)
    add_subgraph_outputs(collecting, {copier[output_of(body, 1 + i).operands[1]]});
  return collecting;
}

/// `start`, and then each row of `stack`, along `axis`.
constexpr Var with_rows_appended(Var start, Var stack, Index axis) {
  Ints order = iota(1, stack.rank());
  order.insert(axis, 0);
  Vec<Var> extents = extents_between(start, 0, start.rank());
  extents[axis] = extent_product(stack, {0, 1 + axis});
  return concat({start, reshape(transpose(stack, order), concat(extents, 0))}, axis);
}

constexpr Var collect_pieces(Match& m) {
  Graph& graph = m.graph();
  const Node loop = graph[m.root().id()];
  const Ints appended = appended_values(graph, loop);
  if (appended.empty()) return m.decline("no carried value is only appended to");
  const Graph body = graph.subgraphs(loop)[0];
  const Graph collecting = collecting_body(body, appended);
  Vec<Var> operands;
  for (Index i = 0; i < loop.operands.size(); ++i)
    if (!appended.contains(i - 2)) operands.push_back(m.root().operand(i));
  const Index carried = loop.attributes.as<ops::Loop>().carried - appended.size();
  const Var first = graph.add(ops::loop, operands, ops::Loop{carried}, {&collecting, 1});
  Vec<Var> results = Vec<Var>::filled(loop.result_count, {});
  Index next = 0;
  for (Index i = 0; i < loop.result_count; ++i)
    if (!appended.contains(i)) results[i] = first.result(next++);
  for (const Index i : appended)
    results[i] = with_rows_appended(m.root().operand(2 + i), first.result(next++),
                                    output_of(body, 1 + i).attributes.as<ops::Axis>().axis);
  return all_results(results);
}

template <class = void>
inline constexpr auto appending_loops =
    rule_set(rule("collect-appended-pieces", patterns::node(ops::loop), collect_pieces));

} // namespace tenon::inline TENON_ABI::detail::rules
