#pragma once

#include <tenon/ir/graph.hpp>
#include <tenon/ir/match_weights.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/ir/weight_copies.hpp>

namespace tenon::inline TENON_ABI {

TENON_DECL Var Graph::add_at_run_time(const Op& op, Span<Var> operands, Attributes attributes,
                                      Span<Graph> subgraphs) {
  return add_by_shape_rule(op, operands, attributes, subgraphs);
}

TENON_DECL Var Graph::leaf_at_run_time(const Op& op, std::string_view name, DType dtype,
                                       IntSpan shape) {
  if (op == ops::param) return add_param(name, detail::hash_text(name), dtype, shape);
  return add_named(op, name, detail::hash_text(name), dtype, shape);
}

TENON_DECL Var Graph::literal_at_run_time(DType dtype, IntSpan shape, IntSpan words) {
  return checked_literal(dtype, shape, words);
}

TENON_DECL void Graph::set_weight(std::string_view name, const Array& value) {
  // The name may stand for other weights too, or for none that can be replaced.
  const std::string_view notes = weight_notes();
  const auto has = [&](const Text& part) { return notes.find(part) != std::string_view::npos; };
  using detail::note_head;
  if (has(note_head(detail::note::fixed, name)) || has(note_head(detail::note::transposed, name)) ||
      has(note_head(detail::note::alias, name)) ||
      (has(detail::counted(detail::note::copy)) && has({detail::counted(name), '\n'})))
    return set_weights({{std::string(name), value}});
  const Node& node = param_named(name);
  if (!detail::is_accepted_as(value, node.dtype, node.shape))
    detail::fail(ErrorKind::bad_input, "weight '", name, "' is ",
                 detail::describe(value.dtype(), value.shape()), ", but the model needs ",
                 detail::describe(node.dtype, node.shape));
  values_[node.payload] = detail::weight_as(node.dtype, value);
}

TENON_DECL void Graph::set_weights(const Weights& weights) {
  Vec<detail::WeightSlot> slots;
  for (const NodeId id : params_) {
    const Node& node = (*this)[id];
    slots.push_back({node.name, node.dtype, node.shape, value_of(node)});
  }
  const Vec<Array> given = detail::match_weights(slots, weight_notes(), weights);
  Vec<Array> values = values_;
  for (Index i = 0; i < given.size(); ++i)
    if (given[i].has_value()) values[i] = detail::weight_as(slots[i].dtype, given[i]);
  for (Index i = 0; i < given.size(); ++i) values_[i] = static_cast<Array&&>(values[i]);
}

TENON_DECL Weights weights_for(const Graph& model, Weights weights) {
  const detail::WeightNotes notes(model.weight_notes());
  std::erase_if(weights, [&](const auto& entry) {
    const NodeId id = model.find(entry.first);
    for (const auto kind :
         {detail::note::fixed, detail::note::lost, detail::note::transposed, detail::note::alias})
      if (notes.has(kind, entry.first)) return false;
    return id == detail::no_node || !model[id].is(ops::param);
  });
  weights.built_in.clear();
  return weights;
}

} // namespace tenon::inline TENON_ABI
