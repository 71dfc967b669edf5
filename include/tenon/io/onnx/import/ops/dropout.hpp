// Dropout, which in training mode draws a mask of its own at each place where it runs.
#pragma once

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/random.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// An output's name is unique only in the main graph. In a function or a subgraph, how far the
/// import has come tells one use of a node from the next.
inline Hash layer_identity(Site& site) {
  const Graph& root = site.scope.importer.root;
  const Hash name = hash_text(site.output_count() == 0 ? "" : site.node.outputs[0]);
  if (&site.graph == &root && site.scope.context.prefix.empty()) return name;
  return mix(name, IntSpan{root.size(), site.graph.size()});
}

/// All the layers share the model's random state. Each mixes its identity into it, and the trip of
/// every loop that it is in.
inline Var kept_in_training(Site& site, Var x, Var rate) {
  Closure& closure = site.scope.closure;
  Var state =
      closure.reach(site.scope.importer.root.param(random_state_name, Array(DType::i64, {1})));
  for (const Var trip : closure.trips())
    state = scrambled(cast(state, DType::u32)) + cast(trip, DType::u32);
  return random_mask(x, rate, state, layer_identity(site));
}

/// The share of the elements to drop. Holds nothing if the node is known not to train.
inline Var dropout_rate(Site& site) {
  if (site.opset < 12) {
    const double ratio = site.real("ratio", 0.5F);
    const bool trains = site.opset < 7 && !site.flag("is_test", true);
    return trains ? site.graph.scalar(DType::f32, ratio) : Var();
  }
  site.ignore("seed");
  const Var ratio = site.input_or(1, DType::f32, 0.5);
  if (!site.has(2)) return {};
  const Var trains = as_scalar(site.sizing_input(2));
  if (trains->has_integers() && trains->traced[0] == 0) return {};
  const Var rate = where(trains, at_least_single(as_scalar(ratio)), 0);
  if (!site.is_set("seed")) return rate;
  // A seed asks for the mask of another program's generator.
  return site.checked(rate, rate != 0, "Dropout with a seed is not supported in training mode");
}

inline Results import_dropout(Site& site) {
  const Var x = site.input();
  const DType mask_type = site.opset < 10 ? x.dtype() : DType::boolean;
  const Var rate = dropout_rate(site);
  if (!rate.has_value()) {
    if (!site.wants(1)) return x;
    return {x, expand(site.graph.scalar(mask_type, 1), shape_of(x))};
  }
  const Var kept = kept_in_training(site, x, rate);
  const Var real = site.wide_input();
  const Var y = where(kept, real * cast(1 / (1 - rate), real.dtype()), 0);
  return {site.narrowed(y), cast(kept, mask_type)};
}

} // namespace tenon::inline TENON_ABI::detail::importer
