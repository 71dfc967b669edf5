// Derivatives of whole graphs, by inputs and weights that are known by name.
#pragma once

#include <tenon/rewrite/derivatives/modes.hpp>
#include <tenon/rewrite/optimize.hpp>

namespace tenon::inline TENON_ABI::detail {

using NameSpan = Span<std::string_view>;

enum class Derivative : std::uint8_t { grad, vjp, jvp, hvp, jacobian };

/// Why nothing can be differentiated by `name`; empty if it can.
constexpr std::string_view fault_in_name(const Graph& graph, std::string_view name) {
  if (name == "@inputs" || name == "@params") return {};
  const NodeId id = graph.find(name);
  if (id == no_node) return "it is not an input or a weight";
  return is_floating(graph[id].dtype) ? "" : "it is not floating-point";
}

/// The inputs and weights that `names` stand for.
constexpr Ints resolve_names(const Graph& graph, NameSpan names) {
  Ints sources;
  for (const std::string_view name : names) {
    if (const std::string_view fault = fault_in_name(graph, name); !fault.empty())
      fail(ErrorKind::bad_input, "cannot differentiate by '", name, "': ", fault);
    if (name != "@inputs" && name != "@params") {
      sources.push_back(graph.find(name));
      continue;
    }
    for (const NodeId id : name == "@inputs" ? graph.inputs() : graph.params())
      if (is_floating(graph[id].dtype)) sources.push_back(id);
  }
  if (sources.empty()) fail("there is no floating-point input or weight to differentiate by");
  return sources;
}

/// The way back through a folded batch norm goes over the weights, and through one that stands
/// alone over the activations.
constexpr bool has_fewer_weights_than_results(Match& m) {
  if (!m.has(patterns::w) || !m[patterns::w]->is_static()) return true;
  Index results = 1;
  for (const Index extent : m.root().shape()) {
    constexpr Index usual_extent = 16;
    results =
        lesser(results, m[patterns::w]->size()) * (is_symbolic(extent) ? usual_extent : extent);
  }
  return m[patterns::w]->size() <= results;
}

/// Simplifying first lets a batch norm be differentiated through the weights that it folds into,
/// and a spelled-out Gelu or attention as one operator. A minimum or a maximum stays as it is,
/// since it shares a tie where the clip that it would become does not. No weight is read: one that
/// happens to be 0 or 1 would vanish, and its gradient with it.
template <class Deferred> constexpr Graph simplified_for_derivatives(const Graph& graph) {
  Vec<Rule> kept;
  for (Rule rule : default_rules<Deferred>()) {
    const auto is_for = [&](const Op& op) {
      return rule.pattern->kind == Term::Kind::operation && *rule.pattern->op == op;
    };
    if (is_for(ops::batch_norm) && !rule.has_guard) {
      rule.has_guard = true;
      rule.guard = has_fewer_weights_than_results;
    }
    if (!is_for(ops::min) && !is_for(ops::max)) kept.push_back(rule);
  }
  return apply_rules(graph, kept, {.may_read_weights = false});
}

/// The same input or weight in `target`, where a weight that nothing uses may have been dropped.
constexpr Var counterpart(const Graph& source, NodeId id, Graph& target) {
  const Node& leaf = source[id];
  if (leaf.is(ops::input)) return {target, target.find(leaf.name)};
  return target.param(leaf.name, leaf.dtype, leaf.shape);
}

/// The graph as a function of its inputs and then its weights.
constexpr Graph as_function(const Graph& graph) {
  Graph function = empty_subgraph(graph);
  Copier copier(graph, function);
  for (const NodeId id : concatenated(graph.inputs(), graph.params()))
    copier.bind(id, add_subgraph_input(function, graph[id].dtype, graph[id].shape));
  copier.copy_needed();
  copier.copy_outputs();
  return function;
}

/// Adds a derivative's inputs and outputs to a graph, after those that it has.
template <class Deferred> class Differentiator {
public:
  constexpr Differentiator(Graph& graph, Span<Var> sources) : graph_(graph), sources_(sources) {
    for (const Graph::Output& output : graph.outputs()) {
      results_.push_back({graph, output.id});
      taken_.push_back(hash_text(output.name));
    }
  }

  constexpr void add(Derivative kind) {
    if (results_.empty()) fail("the graph has no output to differentiate");
    if (kind == Derivative::jvp) return add_tangents();
    if (!is_floating(results_[0].dtype()))
      fail("the first output, '", graph_.outputs()[0].name, "', is ", name_of(results_[0].dtype()),
           " and has no gradient");
    if (kind == Derivative::jacobian) return add_jacobians();
    // A sum has no use for the shape, which may be of any rank.
    if (kind != Derivative::vjp && results_[0]->is(ops::reshape_to_any_rank))
      results_[0] = results_[0].operand(0);
    const Var seed =
        kind == Derivative::vjp ? add_input("cotangent", results_[0]) : full_like(results_[0], 1);
    const Vec<Var> gradients = pull_back<Deferred>({results_[0]}, {seed}, sources_);
    add_outputs(".grad", gradients);
    if (kind == Derivative::hvp) add_hessian_products(gradients);
  }

private:
  /// A hash that is taken by chance only costs the name a number.
  constexpr Text fresh_name(const Text& wanted) {
    Text name = wanted;
    for (int number = 2;; ++number) {
      const Hash hash = hash_text(name);
      if (!taken_.contains(hash) && graph_.find(name) == no_node) {
        taken_.push_back(hash);
        return name;
      }
      name = Text(wanted, number);
    }
  }

  constexpr Var add_input(const Text& name, Var like) {
    return graph_.input(fresh_name(name), like.dtype(), like.shape());
  }

  constexpr void add_outputs(std::string_view suffix, Span<Var> values) {
    for (Index i = 0; i < values.size() && fault_of(graph_).empty(); ++i)
      graph_.output(fresh_name({sources_[i]->name, suffix}), or_zeros(values[i], sources_[i]));
  }

  constexpr Vec<Var> add_tangent_inputs() {
    Vec<Var> tangents;
    for (const Var source : sources_)
      tangents.push_back(add_input({source->name, ".tangent"}, source));
    return tangents;
  }

  /// A Hessian is symmetric, so its product is the pullback of the gradient.
  constexpr void add_hessian_products(Span<Var> gradients) {
    const Vec<Var> tangents = add_tangent_inputs();
    Vec<Var> slopes;
    for (Index i = 0; i < gradients.size(); ++i)
      slopes.push_back(or_zeros(gradients[i], sources_[i]));
    add_outputs(".hvp", pull_back<Deferred>(slopes, tangents, sources_));
  }

  /// What to call `as_function(graph_)` with.
  constexpr Vec<Var> leaves() const {
    return values_at(graph_, concatenated(graph_.inputs(), graph_.params()));
  }
  constexpr Index position_of(Var leaf) const {
    return leaf->payload + (leaf->is(ops::input) ? 0 : graph_.inputs().size());
  }

  constexpr void add_tangents() {
    Ints inputs;
    for (const Var source : sources_) inputs.push_back(position_of(source));
    Ints outputs;
    for (Index i = 0; i < results_.size(); ++i)
      if (is_floating(results_[i].dtype())) outputs.push_back(i);
    if (outputs.empty()) fail("the graph has no floating-point output");
    const Graph pushforward = pushforward_of<Deferred>(as_function(graph_), inputs, outputs);
    Vec<Var> arguments = leaves();
    arguments.append(add_tangent_inputs());
    const Vec<Var> tangents = inline_graph(graph_, pushforward, arguments);
    for (Index i = 0; i < outputs.size(); ++i)
      graph_.output(fresh_name({graph_.outputs()[outputs[i]].name, ".tangent"}), tangents[i]);
  }

  constexpr void add_jacobians() {
    const Graph function = as_function(graph_);
    Vec<Var> jacobians;
    for (const Var source : sources_)
      jacobians.push_back(
          jacobian_of<Deferred>(function, leaves(), results_[0], position_of(source)));
    add_outputs(".jacobian", jacobians);
  }

  Graph& graph_;
  Span<Var> sources_;
  Vec<Var> results_;
  Vec<Hash> taken_; ///< the names of the outputs
};

/// Drops dead code, but keeps the weights of `original` in their order and with their values, so
/// that `@params` means the same for a derivative as for the graph that it came from.
constexpr Graph with_weights_of(const Graph& original, const Graph& derived) {
  Graph result = derived.empty_like();
  Copier copier(derived, result);
  copier.copy_inputs();
  Copier weights(original, result);
  for (const NodeId id : original.params())
    if (const NodeId own = derived.find(original[id].name); own != no_node)
      copier.bind(own, weights.copy(id));
  copier.copy_needed();
  copier.copy_outputs();
  note_unused_weights(original, result);
  return result;
}

template <class Deferred>
constexpr Graph build_derivative(const Graph& graph, NameSpan names, Derivative kind) {
  const Ints leaves = resolve_names(graph, names);
  Graph derived = simplified_for_derivatives<Deferred>(graph);
  Vec<Var> sources;
  for (const NodeId id : leaves) sources.push_back(counterpart(graph, id, derived));
  Differentiator<Deferred>(derived, sources).add(kind);
  return with_weights_of(graph, derived);
}

/// `build_derivative`, compiled once.
TENON_DECL Graph build_derivative_at_run_time(const Graph& graph, NameSpan names, Derivative kind);

template <class Deferred = void>
constexpr Graph differentiate(const Graph& graph, NameSpan names, Derivative kind) {
  if (std::is_constant_evaluated()) return build_derivative<Deferred>(graph, names, kind);
  return build_derivative_at_run_time(graph, names, kind);
}

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/rewrite/derivatives/differentiate.ipp>
#endif
