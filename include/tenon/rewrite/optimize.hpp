// The rewrites that every graph goes through, during compilation or at run time.
#pragma once

#include <tenon/rewrite/engine.hpp>
#include <tenon/rewrite/merge_products.hpp>
#include <tenon/rewrite/rules/activations.hpp>
#include <tenon/rewrite/rules/algebra.hpp>
#include <tenon/rewrite/rules/attention.hpp>
#include <tenon/rewrite/rules/chains.hpp>
#include <tenon/rewrite/rules/folding.hpp>
#include <tenon/rewrite/rules/integer_layers.hpp>
#include <tenon/rewrite/rules/norms.hpp>
#include <tenon/rewrite/rules/selection.hpp>
#include <tenon/rewrite/rules/shapes.hpp>
#include <tenon/rewrite/rules/sinking.hpp>
#include <tenon/rewrite/rules/sparse.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// `void`, but not until `T` is known. Clang instantiates at once what a template calls with
/// arguments that depend on none of its parameters.
template <class T> using DeferredBy = std::conditional_t<std::is_void_v<T>, T, void>;

/// Recognition comes first, before other rules can take a spelling apart.
///
/// Here and elsewhere nothing reads `Deferred`. It makes the rules a template, so that the compiler
/// builds them only for a program that applies them.
template <class Deferred = void> constexpr Vec<Rule> default_rules() {
  using namespace rules;
  return list_rules(activations<Deferred>, norms<Deferred>, attentions<Deferred>, algebra<Deferred>,
                    shapes<Deferred>, selections<Deferred>, folding<Deferred>, sparse<Deferred>,
                    chains<Deferred>, sinking<Deferred>);
}

constexpr Graph apply_rules_and_merge(const Graph& graph, Span<Rule> rules,
                                      const RewriteOptions& options) {
  Graph result = apply_rules(graph, rules, options);
  while (true) {
    ProductMerger merger(result, options);
    if (!merger.has_work()) return result;
    result = apply_rules(merger.merged(), rules, options);
  }
}

/// Makes integer layers of the operators between `dequantize` and `quantize` nodes. This is done
/// to a graph that is about to run, and is no part of `simplify`: other runtimes know those nodes
/// best as they are, and their own integer kernels may saturate.
template <class Deferred = void>
constexpr Graph with_integer_layers(const Graph& graph, const RewriteOptions& options) {
  using namespace rules;
  const Vec<Rule> all =
      list_rules(quantized_views<Deferred>, integer_layers<Deferred>, activations<Deferred>,
                 norms<Deferred>, attentions<Deferred>, algebra<Deferred>, shapes<Deferred>);
  return apply_rules(graph, all, options);
}

/// Applies every built-in rule. Weights stay as they are; what is folded into them becomes nodes.
///
///     const Graph simpler = simplify(graph, {.may_change_rounding = false});
template <class Deferred = void>
constexpr Graph simplify(const Graph& graph, const RewriteOptions& options = {}) {
  Graph result = apply_rules_and_merge(graph, default_rules<Deferred>(), options);
  note_unused_weights(graph, result);
  return result;
}

/// `simplify`, for a quantised graph that is planned next.
template <class Deferred = void>
constexpr Graph simplify_quantized(const Graph& graph, const RewriteOptions& options) {
  Graph integer = with_integer_layers<Deferred>(graph, options);
  note_unused_weights(graph, integer);
  return simplify<Deferred>(integer, options);
}

} // namespace detail

using detail::simplify;

} // namespace tenon::inline TENON_ABI
