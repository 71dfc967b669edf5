// The rules that make weights sparse. They keep each operator, so no attribute or shape can change.
#pragma once

#include <tenon/rewrite/engine.hpp>
#include <tenon/rewrite/sparsity/layers.hpp>

namespace tenon::inline TENON_ABI::detail {

struct ChosenWeight {
  Index layer = 0;
  DType type = {};
  IntSpan shape = {};
  TENON_ATTRIBUTES(layer, type, shape)
};

/// Stands for a weight that was chosen to be sparse, and so frees its name for the blocks.
inline constexpr Op chosen_weight = built_in({.name = "chosen_weight",
                                              .min_operands = 0,
                                              .attributes = fields_of<ChosenWeight>,
                                              .infer = [](Inference& in) {
                                                in.result(in.attributes.as<ChosenWeight>().type,
                                                          in.attributes.as<ChosenWeight>().shape);
                                              }});

/// Whether `value` is the layer's operand, with a `chosen_weight` at the end of the same views.
inline bool has_views_of(Var value, const Graph& graph, const WeightedLayer& layer) {
  for (const NodeId id : layer.views.span().first(layer.views.size() - 1)) {
    const Node& view = graph[id];
    if (!value->is(*view.op) || value.shape() != view.shape ||
        value->attributes.words != view.attributes.words)
      return false;
    value = value.operand(0);
  }
  return value->is(chosen_weight);
}

/// `declare(target, i)` adds the sparse weight of `layers[i]`, laid out as `weight_of` has it. The
/// layers were found in `opened`, which begins with the nodes of `graph`.
template <class Declare>
Graph store_sparse(const Graph& graph, const Graph& opened,
                   const std::vector<WeightedLayer>& layers, const Declare& declare) {
  using namespace rules;
  const auto number_of = [](Var chosen) {
    return static_cast<std::size_t>(chosen->attributes.as<ChosenWeight>().layer);
  };
  const auto swap_operand = [&](Match& m) {
    Var source = m[w];
    while (is_rearrangement(*source->op)) source = source.operand(0);
    if (!source->is(chosen_weight)) return m.decline("the weight was not chosen");
    const WeightedLayer& layer = layers[number_of(source)];
    if (m.root()->operands[layer.side] != m[w].id() || !has_views_of(m[w], opened, layer))
      return m.decline("another product decided how the weight is laid out");
    const Var operand = as_operand(layer, declare(m.graph(), number_of(source)));
    m.graph().set_origin(m.root()->name);
    return with_operand(m.root(), layer.side, operand);
  };
  // Whatever else read the weight reads a view of the same blocks, so tied weights stay tied.
  const auto share = [&](Match& m) {
    const std::size_t number = number_of(m.root());
    return as_source(opened, layers[number], declare(m.graph(), number));
  };
  const auto swapping = rule_set(ClosureRule::of("sparse-product", user_of(is_product, fixed(w)),
                                                 &swap_operand, Changes::both));
  const auto sharing = rule_set(
      ClosureRule::of("share-sparse-weight", node(chosen_weight), &share, Changes::nothing));

  const Graph marked = with_sources(graph, layers, [&](Graph& target, std::size_t i) {
    const Node& weight = graph[layers[i].source()];
    return target.add(chosen_weight, {},
                      ChosenWeight{static_cast<Index>(i), weight.dtype, weight.shape});
  });
  return rewrite(rewrite(marked, swapping), sharing);
}

} // namespace tenon::inline TENON_ABI::detail
