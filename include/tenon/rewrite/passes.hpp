// Named passes, for any graph, during compilation or at run time.
//
// Every pass takes any graph, needs no other to have run, and changes nothing the second time.
#pragma once

#include <tenon/eval/verify.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/keep_defaults.hpp>
#include <tenon/rewrite/optimize.hpp>
#include <tenon/rewrite/rules/appending_loops.hpp>
#include <tenon/rewrite/rules/sparse_arguments.hpp>
#include <tenon/rewrite/sparsity/pass.hpp>

namespace tenon::inline TENON_ABI {

/// A transformation with a name. `run` returns a graph with the same inputs and outputs.
///
///     run_pass(graph, Pass{"mine", "what it does", my_transformation});
struct Pass {
  std::string_view name;
  std::string_view description;
  Graph (*run)(const Graph&, const RewriteOptions&) = nullptr;
};

namespace detail {

template <const auto&... Sets>
constexpr Graph apply_sets(const Graph& graph, const RewriteOptions& options) {
  return apply_rules(graph, list_rules(Sets...), options);
}

template <const auto& Set>
constexpr Graph apply_to_control_flow(const Graph& graph, const RewriteOptions& options) {
  return rewrite_control_flow(graph, list_rules(Set), options);
}

constexpr Graph merge_products(const Graph& graph, const RewriteOptions& options) {
  ProductMerger merger(graph, options);
  if (merger.has_work()) return merger.merged();
  return without_dead_code(graph);
}

/// No weight has a value during compilation.
template <Graph (&Bound)(const Graph&, const RewriteOptions&)>
constexpr Graph if_bound(const Graph& graph, const RewriteOptions& options) {
  if (std::is_constant_evaluated()) return without_dead_code(graph);
  return Bound(graph, options);
}

template <class Deferred>
constexpr Graph default_pipeline(const Graph& graph, const RewriteOptions& options) {
  if (std::is_constant_evaluated()) return simplify<Deferred>(graph, options);
  return optimize_bound(graph, options);
}

template <class Deferred>
inline constexpr Pass pass_table[] = {
    {"dead-code", "drop what no output needs, and share equal nodes", apply_sets<>},
    {"algebra", "apply identities such as x * 1 = x, and write min(max()) as clip",
     apply_sets<rules::algebra<Deferred>>},
    {"shapes", "drop, merge and spell out reshapes, transposes, slices and joins",
     apply_sets<rules::shapes<Deferred>>},
    {"sink-views", "move transposes and reshapes past elementwise operators until they cancel",
     apply_sets<rules::shapes<Deferred>, rules::sinking<Deferred>>},
    {"fold-into-products", "fold batch norm, scales, biases and padding into products and pools",
     apply_sets<rules::folding<Deferred>, rules::sparse<Deferred>>},
    {"recognize", "find Gelu, SiLU, HardSwish, softmax, layer norm, RMS norm and attention",
     apply_sets<rules::activations<Deferred>, rules::norms<Deferred>, rules::attentions<Deferred>>},
    {"matrix-chains", "regroup chains of products to take the fewest multiplications",
     apply_sets<rules::chains<Deferred>>},
    {"masked-sums", "turn a sum over a masked selection into a sum of constant size",
     apply_sets<rules::selections<Deferred>>},
    {"merge-products", "make one product of those that share an input", merge_products},
    {"simplify", "all of the above, until nothing changes", simplify<Deferred>},
    {"integer-layers", "make integer layers of operators between dequantize and quantize nodes",
     with_integer_layers<Deferred>},
    {"inline-scalars", "make literals of weights that have one element", if_bound<inline_scalars>},
    {"fold-constants", "compute what depends only on weights, unless that makes them larger",
     if_bound<fold_constants>},
    {"default", "simplify and fold-constants, until nothing changes", default_pipeline<Deferred>},
    {"sparsify", "store sparse the weights that are mostly zeros, or that have no value yet",
     sparsify_by_storage},
    {"sparse-arguments", "pass sparse tensors into loops and branches as their three arrays",
     apply_to_control_flow<rules::sparse_arguments<Deferred>>},
    {"collect-appends", "make loops collect what they only append, and join it after the last trip",
     apply_to_control_flow<rules::appending_loops<Deferred>>},
};

constexpr Graph run_and_verify(const Graph& graph, const Pass& pass,
                               const RewriteOptions& options) {
  Graph result = pass.run(graph, options);
  verify_interface(graph, result);
  if (options.verifies) verify(result);
  if (std::is_constant_evaluated()) note_unused_weights(graph, result);
  else note_dropped_weights(graph, result);
  return result;
}

} // namespace detail

/// The built-in passes. `Deferred` is never given: as templates, these functions and the rules
/// behind them are compiled only in programs that use them.
///
///     for (const Pass& pass : passes()) std::cout << pass.name << '\n';
template <class Deferred = void> constexpr Span<Pass> passes() {
  return {detail::pass_table<Deferred>, sizeof(detail::pass_table<Deferred>) / sizeof(Pass)};
}

/// The built-in pass of that name, or else an `Error` that lists those there are.
///
///     const Pass& algebra = find_pass("algebra");
template <class Deferred = void> constexpr const Pass& find_pass(std::string_view name) {
  Text known;
  for (const Pass& pass : passes<Deferred>()) {
    if (pass.name == name) return pass;
    known += Text(known.view().empty() ? "" : ", ", pass.name);
  }
  detail::fail(ErrorKind::bad_input, "there is no pass '", name, "'; the passes are ", known);
}

/// Runs a built-in pass or one's own, and verifies the result. An `Error` names the pass.
///
///     const Graph simpler = run_pass(graph, find_pass("algebra"));
constexpr Graph run_pass(const Graph& graph, const Pass& pass, const RewriteOptions& options = {}) {
  if (std::is_constant_evaluated()) return detail::run_and_verify(graph, pass, options);
  const auto run = [&](const Graph& open) { return detail::run_and_verify(open, pass, options); };
  return detail::with_context([&] { return detail::join("pass '", pass.name, "'"); },
                              [&] { return detail::keeping_defaults(graph, run); });
}

/// Runs built-in passes in the order given. All the names are checked first.
///
///     const Graph tidy = run_passes(graph, {"shapes", "recognize"});
template <class Deferred = void>
constexpr Graph run_passes(const Graph& graph, Span<std::string_view> names,
                           const RewriteOptions& options = {}) {
  for (const std::string_view name : names) find_pass<Deferred>(name);
  Graph result = graph;
  for (const std::string_view name : names)
    result = run_pass(result, find_pass<Deferred>(name), options);
  return result;
}

/// The pass `default`: every built-in rule, and constant folding where weights have values. Results
/// change only as `options` allow.
///
///     const Graph same_bits = optimize(graph, {.may_change_rounding = false});
template <class Deferred = void>
constexpr Graph optimize(const Graph& graph, const RewriteOptions& options = {}) {
  return run_pass(graph, {"default", {}, detail::default_pipeline<Deferred>}, options);
}

} // namespace tenon::inline TENON_ABI
