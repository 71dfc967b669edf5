// A subgraph being imported.
#pragma once

#include <algorithm>
#include <functional>

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Its `Var`s point at it, so it stays where it is.
class Subgraph {
public:
  Subgraph(const Scope& outer, std::string_view origin)
      : graph(empty_subgraph(outer.graph())), closure(graph, &outer.closure),
        scope(outer.importer, closure, outer.context, &outer) {
    graph.set_origin(origin);
  }
  explicit Subgraph(const Site& site) : Subgraph(site.scope, site.origin) {}
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;
  ~Subgraph() = default;

  Graph graph;
  Closure closure;
  Scope scope;

  Graph finish(Span<Var> outputs) {
    add_subgraph_outputs(graph, outputs);
    return without_dead_code(graph);
  }
};

/// For two values of one kind.
inline bool have_items_of_one_rank(const Value& a, const Value& b) {
  return a.kind != Value::Kind::packed || a.parts[1].extent(1) == b.parts[1].extent(1);
}

/// Whether two branches' values can be one result of an `if`. Sequences are packed to that end.
inline bool match_results(Graph& then_graph, Value& a, Graph& else_graph, Value& b) {
  if (a.kind != b.kind || a.parts.size() != b.parts.size()) {
    if (!a.is_sequence() || !b.is_sequence()) return false;
    a = packed_like(then_graph, a, b);
    b = packed_like(else_graph, b, a);
  }
  for (Index i = 0; i < a.parts.size(); ++i)
    if (a.parts[i].rank() != b.parts[i].rank()) return false;
  return have_items_of_one_rank(a, b);
}

/// An `if` whose branches give `a` and `b`. Both take all that either has captured.
inline Vec<Value> add_branches(Var condition, Subgraph& then_side, Span<Value> a,
                               Subgraph& else_side, Span<Value> b) {
  if (parts_of(a).empty()) return a;
  for (const Var value : else_side.closure.captured) then_side.closure.reach(value);
  const Vec<Var>& captured = then_side.closure.captured;
  Graph reordered = empty_subgraph(condition.graph());
  std::unordered_map<NodeId, Var> inputs;
  for (const Var value : captured)
    inputs[value.id()] = add_subgraph_input(reordered, value.dtype(), value.shape());
  Vec<Var> arguments;
  for (const Var value : else_side.closure.captured) arguments.push_back(inputs[value.id()]);
  add_subgraph_outputs(reordered,
                       inline_graph(reordered, else_side.finish(parts_of(b)), arguments));

  Vec<Var> operands{condition};
  operands.append(captured);
  const Vec<Graph> branches{then_side.finish(parts_of(a)), std::move(reordered)};
  return values_like(a, results_of(condition.graph().add(ops::if_else, operands, {}, branches)));
}

inline Vec<Value> import_call(const proto::Graph& body, Scope& scope, Span<Value> arguments) {
  const std::vector<const proto::ValueInfo*> inputs = required_inputs(body);
  if (std::ssize(inputs) != arguments.size())
    fail("the subgraph has ", inputs.size(), " inputs, but is given ", arguments.size());
  const Value* argument = arguments.begin();
  for (const proto::ValueInfo* input : inputs) scope.define(input->name, *argument++);
  return scope.importer.import_body(body, scope);
}

/// Imports `body` into the graph that `outer` is building.
inline Vec<Value> inline_body(const proto::Graph& body, const Scope& outer,
                              Span<Value> arguments = {}) {
  Scope scope(outer.importer, outer.closure, outer.context, &outer);
  return import_call(body, scope, arguments);
}

/// A loop whose carried values may change shape, and whose carried sequences may grow. The body is
/// imported again, with less assumed, until what it gives back fits what it took.
class LoopBuilder {
public:
  /// Maps the iteration and the carried values to the condition, those values and the items.
  using Body = std::function<Vec<Value>(Scope&, Var, Span<Value>)>;

  LoopBuilder(Site& site, Span<Value> initial) : site_(site), initial_(initial) { restart(); }

  /// The last carried values, then the items stacked.
  Vec<Value> build(Var trips, Var condition, const Body& body) {
    for (;;) {
      Subgraph inner(site_);
      const Var iteration = add_subgraph_input(inner.graph, DType::i64, {});
      inner.closure.trip = iteration;
      const Vec<Var> parts = parts_of(initial_);
      Vec<Var> inputs;
      for (Index i = 0; i < parts.size(); ++i) {
        inputs.push_back(add_subgraph_input(inner.graph, parts[i].dtype(), shapes_[i]));
        if (parts[i].shape().contains(0) && std::ranges::count(shapes_[i], unknown) >
                                                std::ranges::count(parts[i].shape(), unknown) + 1)
          inner.closure.starts_shapeless = true;
      }
      Vec<Value> outputs = body(inner.scope, iteration, values_like(initial_, inputs));
      if (outputs.size() <= initial_.size())
        fail("the body gives ", outputs.size(), " results for ", initial_.size(),
             " carried values");
      if (!match_sequences(inner.graph, outputs) || !match_shapes(outputs)) continue;
      site_.graph.set_origin(site_.origin);
      return add_loop({as_scalar(trips), as_scalar(condition)}, inner, outputs);
    }
  }

private:
  void restart() {
    shapes_.clear();
    for (const Var part : parts_of(initial_)) shapes_.push_back(part.shape());
  }

  /// Packs the sequences that the body changes. False if the body has yet to see one so.
  bool match_sequences(Graph& inner, Vec<Value>& outputs) {
    bool fits = true;
    for (Index i = 0; i < initial_.size(); ++i) {
      Value& first = initial_[i];
      Value& next = outputs[1 + i];
      if (first.kind == next.kind && first.parts.size() == next.parts.size()) continue;
      if (!first.is_sequence() || !next.is_sequence())
        fail(ErrorKind::unsupported, "the body changes what kind of value ", i, " is");
      fits = fits && first.kind == Value::Kind::packed;
      first = packed_like(site_.graph, first, next);
      next = packed_like(inner, next, first);
    }
    if (!fits) restart();
    return fits;
  }

  bool match_shapes(Span<Value> outputs) {
    const Vec<Var> next = parts_of(outputs.from(1));
    bool fits = true;
    for (Index i = 0; i < shapes_.size(); ++i) {
      if (next[i].rank() != shapes_[i].size())
        fail(ErrorKind::unsupported, "the body changes the rank of a carried value from ",
             shapes_[i].size(), " to ", next[i].rank());
      const Ints either = either_shape(shapes_[i], next[i].shape());
      fits = fits && either == shapes_[i];
      shapes_[i] = either;
    }
    return fits;
  }

  Vec<Value> add_loop(Vec<Var> operands, Subgraph& inner, Vec<Value> outputs) {
    outputs[0] = as_scalar(outputs[0].tensor());
    for (Index i = 1 + initial_.size(); i < outputs.size(); ++i) outputs[i] = outputs[i].tensor();
    const Vec<Var> parts = parts_of(outputs);
    if (parts.size() == 1) return outputs.span().from(1);
    operands.append(parts_of(initial_));
    operands.append(inner.closure.captured);
    const Var first = site_.graph.add(ops::loop, operands, {shapes_.size()}, {inner.finish(parts)});
    return values_like(outputs.span().from(1), results_of(first));
  }

  Site& site_;
  Vec<Value> initial_;
  Vec<Ints> shapes_; ///< of the carried parts, as the body may assume them
};

} // namespace tenon::inline TENON_ABI::detail::importer
