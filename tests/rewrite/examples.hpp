// What the tests of particular rewrites share.
#pragma once

#include <string>

#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/rewrite/passes.hpp>

namespace support {

using namespace tenon;

inline std::string text_of(const Text& text) { return std::string(text.view()); }
inline std::string text_of(const Graph& graph) { return text_of(to_text(graph)); }

/// The operators that run on every call, in order.
inline std::string work_of(const Graph& graph) {
  detail::LiveUses facts(graph);
  std::string names;
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].op->kind != Op::Kind::leaf && !facts.is_fixed(id))
      names += detail::join(names.empty() ? "" : " ", graph[id].op->name);
  return names;
}

inline Var floats(Graph& graph, std::string_view name, IntSpan shape) {
  return graph.input(name, DType::f32, shape);
}

inline Var weight(Graph& graph, std::string_view name, IntSpan shape) {
  const auto seed = static_cast<unsigned>(100 + graph.size());
  return graph.param(name, random_array(DType::f32, shape, seed));
}

inline void check_within(const Graph& before, const Graph& after, Span<Array> inputs,
                         double tolerance) {
  const Vec<Array> expected = evaluate(before, inputs);
  const Vec<Array> actual = evaluate(after, inputs);
  REQUIRE(actual.size() == expected.size());
  for (Index i = 0; i < expected.size(); ++i)
    check_close(actual[i].view(), expected[i].view(), tolerance);
}

/// Symbolic extents are 3.
inline void check_same_values(const Graph& before, const Graph& after) {
  Vec<Array> inputs;
  for (const NodeId id : before.inputs()) {
    Ints shape = before[id].shape;
    for (Index& extent : shape) extent = detail::is_symbolic(extent) ? 3 : extent;
    inputs.push_back(random_array(before[id].dtype, shape, static_cast<unsigned>(id)));
  }
  check_within(before, after, inputs, 1e-5);
}

/// The work that is left of `result` after the default pipeline, which must keep its value.
inline std::string optimized_work(Var result, RewriteOptions options = {}) {
  Graph graph = result.graph();
  graph.output("y", {graph, result.id()});
  options.verifies = true;
  const Graph optimized = optimize(graph, options);
  check_same_values(graph, optimized);
  return work_of(optimized);
}

} // namespace support
