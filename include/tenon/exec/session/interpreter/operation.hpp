// One operation on the values at hand: its shapes, and whether its result needs computing at all.
#pragma once

#include <optional>

#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/interpreter/held.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/top_k.hpp>
#include <tenon/ops/views.hpp>

namespace tenon::inline TENON_ABI::detail::interpreter {

using Operands = Span<const Held*>;

inline void append_words(Ints& words, const Held& value) {
  visit_dtype(value.dtype, [&]<class T>(T) {
    const auto* const elements = reinterpret_cast<const T*>(value.data);
    for (Index i = 0, count = value.size(); i < count; ++i) words.push_back(to_word(elements[i]));
  });
}

/// All that the shapes of the results depend on.
inline void write_signature(const Node& node, Operands operands, Ints& signature) {
  signature.resize(0);
  for (Index i = 0; i < operands.size(); ++i) {
    signature.append(operands[i]->shape);
    if (node.op->decides_shape(i)) append_words(signature, *operands[i]);
  }
}

/// Runs shape rules without a graph, which would take ten times as long.
class ShapeFinder {
public:
  /// Sets the shapes of the results. False if the rule refuses the operands.
  template <class ResultAt> bool find(const Node& node, Operands operands, const ResultAt& result) {
    stand_ins_.resize(operands.size());
    while (literals_.size() < operands.size()) {
      positions_.push_back(literals_.size());
      literals_.push_back({});
    }
    for (Index i = 0; i < operands.size(); ++i) {
      Node& stand_in = stand_ins_[i] = {.dtype = operands[i]->dtype, .shape = operands[i]->shape};
      if (node.op->decides_shape(i)) make_literal(stand_in, *operands[i], literals_[i]);
    }
    Inference in(stand_ins_.data(), positions_.span().first(operands.size()), node.attributes, {});
    node.op->infer(in);
    if (!in.fault().empty() || in.results().size() != node.result_count) return false;
    for (Index i = 0; i < node.result_count; ++i) {
      const Inference::Result& found = in.results()[i];
      if (!is_static(found.shape) || !is_valid_shape(found.shape)) return false;
      result(i).dtype = found.dtype;
      overwrite(result(i).shape, found.shape);
    }
    return true;
  }

private:
  static void make_literal(Node& node, const Held& value, Ints& field) {
    overwrite(field, {value.size()});
    append_words(field, value);
    node.op = &ops::literal;
    node.attributes = {field};
    const IntSpan words = field.span().from(1);
    node.is_traced = is_traceable(value.dtype, value.shape) && is_static(words);
    if (node.is_traced) node.traced = words;
  }

  Vec<Node> stand_ins_;
  Vec<Ints> literals_;
  Ints positions_;
};

/// In elements, if the slice is one run of them.
inline std::optional<Index> start_of_slice(Operands operands, IntSpan result) {
  const IntSpan shape = operands[0]->shape;
  const auto list = [&](Index i) {
    return IntSpan(reinterpret_cast<const Index*>(operands[i]->data), operands[i]->size());
  };
  Index start = 0;
  bool has_several = false;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    const SliceRange range = slice_range_along(shape, axis, list);
    if ((has_several && range.count != shape[axis]) || (range.count > 1 && range.step != 1))
      return std::nullopt;
    has_several = has_several || result[axis] > 1;
    start = start * shape[axis] + range.start;
  }
  return start;
}

inline bool keeps_order(IntSpan shape, IntSpan order) {
  Index last = -1;
  for (const Index axis : order) {
    if (shape[axis] == 1) continue;
    if (axis < last) return false;
    last = axis;
  }
  return true;
}

/// Where the result starts among the elements of the first operand, if it is one run of those.
inline std::optional<Index> start_within_operand(const Node& node, Operands operands,
                                                 const Held& result) {
  const Held& x = *operands[0];
  if (node.is(ops::reshape) || (node.is(ops::expand) && result.size() == x.size())) return 0;
  if (node.is(ops::slice)) return start_of_slice(operands, result.shape);
  if (node.is(ops::transpose) && keeps_order(x.shape, node.attributes.as<ops::Transpose>().order))
    return 0;
  if (!node.is(ops::gather) || operands[1]->size() != 1) return std::nullopt;
  const AroundAxis around(x.shape, node.attributes.as<ops::Axis>().axis);
  if (around.outer != 1) return std::nullopt;
  return checked_index(operands[1]->view().get<Index>(0), around.extent) * around.inner;
}

inline bool is_scatter(const Node& node) {
  return node.is(ops::scatter_nd) || node.is(ops::scatter_elements);
}

inline bool is_gather(const Node& node) {
  return node.is(ops::gather) || node.is(ops::gather_nd) || node.is(ops::gather_elements);
}

/// Whether its reference loop and its kernel give the same numbers.
inline bool is_exact(const Graph& graph, const Node& node) {
  using enum Function;
  if (node.op->kind != Op::Kind::primitive || !node.op->is_built_in) return false;
  const Function function = node.op->function;
  if (function != none) return !is_real_function(function) && !is_between(function, mod, pow);
  return !is_floating(graph[node.operands[0]].dtype) || is_view(node) || is_gather(node) ||
         is_scatter(node) || node.is(ops::pad) || node.is(ops::top_k) || node.is(ops::reduce_min) ||
         node.is(ops::reduce_max) || node.is(ops::argmax) || node.is(ops::argmin);
}

/// About how many elements its reference loop handles one at a time.
inline Index work_of(const Node& node, Operands operands, const Held& result) {
  if (is_scatter(node)) return operands[2]->size();
  if (node.is(ops::gather))
    return operands[1]->size() *
           AroundAxis(operands[0]->shape, node.attributes.as<ops::Axis>().axis).outer;
  Index work = result.size();
  if (is_gather(node) || is_view(node)) return work;
  for (const Held* operand : operands) work = greater_of(work, operand->size());
  return work;
}

} // namespace tenon::inline TENON_ABI::detail::interpreter
