// Makes a graph with bounded dynamic dimensions static: each is padded to its bound, its actual
// length becomes an input, and the padding is masked wherever it could reach a real element.
#pragma once

#include <tenon/ops/common.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/range.hpp>

namespace tenon::inline TENON_ABI {

/// What a `BoundedModel` knows of one dynamic dimension. `up_to` and `in_batches` make one.
struct Bound {
  Index dimension = unknown;
  Index size = 0;
  bool is_batch = false;
};

/// The dimension is at most `size`: `up_to(dynamic<0>, 128)`. Every call costs as much as the
/// largest.
constexpr Bound up_to(Index dimension, Index size) { return {dimension, size, false}; }

/// The dimension counts independent samples. There may be any number, run `size` at a time:
/// `in_batches(dynamic<0>, 8)`.
constexpr Bound in_batches(Index dimension, Index size) { return {dimension, size, true}; }

namespace detail {

constexpr bool has_dynamic_operand(const Graph& graph, const Node& node) {
  for (const NodeId operand : node.operands)
    if (!graph[operand].is_static() || !is_static(graph[operand].traced)) return true;
  return false;
}

/// Runs the operator's padding rule. A size without a name has no bound.
constexpr bool can_be_padded(Padding& padding) {
  const Op& op = *padding.node.op;
  return op.is_built_in && !padding.node.shape.contains(unknown) && op.padding(padding);
}

/// Expands the composites that mix padding into their results, so that their parts can be masked.
constexpr Graph expand_mixing_composites(Graph graph) {
  for (bool changed = true; changed;) {
    changed = false;
    graph = without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
      const Node& node = graph[id];
      Padding padding(&graph[0], node);
      const bool expands = node.op->kind == Op::Kind::composite &&
                           !node.op->expands_only_when_static && has_dynamic_operand(graph, node) &&
                           !can_be_padded(padding);
      // Messages about its parts then name it.
      if (expands && node.name.empty()) copier.target.set_origin(node.op->name);
      if (expands) copier.bind_results(id, node.op->expand(copier.operands(id), node.attributes));
      else copier.copy(id);
      changed = changed || expands;
    }));
  }
  return graph;
}

/// The graph's inputs are followed by one int64 length for each bound. With `keeps_mistakes`, a
/// graph that cannot be padded gives one with a fault, and not an `Error`.
constexpr Graph pad_to_bounds(const Graph& graph, Span<Bound> bounds, bool keeps_mistakes = false);

class Padder {
public:
  constexpr Padder(const Graph& graph, Graph& padded, Span<Bound> bounds)
      : source_(graph), target_(padded), bounds_(bounds), copier_(graph, padded) {}

  /// Returns why the graph cannot be padded, or nothing if it has been.
  constexpr Text run() {
    for (const NodeId id : source_.inputs()) {
      current_ = id;
      refuse_pairs(source_[id].shape);
      copier_.bind(
          id, target_.input(source_[id].name, source_[id].dtype, at_bounds(source_[id].shape)));
    }
    for (Index i = 0; i < bounds_.size(); ++i)
      lengths_.push_back(target_.input(Text("length ", target_.inputs().size()), DType::i64, {}));
    copier_.for_each_needed([&](NodeId id) {
      if (!has_refused()) copier_.bind_results(id, translate(current_ = id));
    });
    if (has_refused()) return mistake_;
    for (const Graph::Output& output : source_.outputs())
      target_.output(output.name, copier_[output.id]);
    return {};
  }

private:
  static constexpr std::string_view mixes_samples =
      "mixes the samples of a batch, so they depend on each other; use up_to";

  constexpr bool has_refused() const { return !mistake_.view().empty(); }

  /// Notes the first fault, of the node that is being translated.
  constexpr void refuse(std::string_view fault) {
    if (has_refused()) return;
    const Node& node = source_[current_];
    mistake_ = node.op->name;
    if (!node.name.empty()) mistake_ += Text(node.is(ops::input) ? " '" : " in '", node.name, '\'');
    mistake_ += Text(' ', fault);
    for (Index i = 0; i < node.operands.size(); ++i)
      if (const Node& given = source_[node.operands[i]]; !given.is_static())
        mistake_ += Text("; operand ", i, " is ", type_text(source_, given));
  }

  constexpr Index bound_of(Index dimension) {
    for (Index i = 0; i < bounds_.size(); ++i)
      if (must_equal(bounds_[i].dimension, dimension)) return i;
    refuse("has a dimension that has no bound; state one, or use a Session");
    return 0;
  }

  constexpr Ints at_bounds(IntSpan dimensions) {
    Ints extents = dimensions;
    for (Index& extent : extents)
      if (is_symbolic(extent)) extent = bounds_[bound_of(extent)].size;
    return extents;
  }

  /// A value with a batch on two axes pairs samples that may be run apart.
  constexpr void refuse_pairs(IntSpan shape) {
    for (const Bound& bound : bounds_) {
      Index axes = 0;
      for (const Index extent : shape) axes += extent == bound.dimension ? 1 : 0;
      if (bound.is_batch && axes > 1) refuse(mixes_samples);
    }
  }

  /// Asking for a batch's length would make its samples depend on each other.
  constexpr Var length_of(Index dimension) {
    if (!is_symbolic(dimension)) return target_.scalar(DType::i64, dimension);
    if (bounds_[bound_of(dimension)].is_batch) refuse(mixes_samples);
    return lengths_[bound_of(dimension)];
  }

  /// `x`, whose dimensions were `shape`, with `fill` in the padding of one axis.
  constexpr Var masked(Var x, IntSpan shape, Index axis, double fill, bool combines = true) {
    if (!is_symbolic(shape[axis])) return x;
    const Var length = combines ? length_of(shape[axis]) : lengths_[bound_of(shape[axis])];
    const Var positions = target_.add(ops::range, {target_.scalar(DType::i64, 0),
                                                   target_.scalar(DType::i64, x.extent(axis)),
                                                   target_.scalar(DType::i64, 1)});
    return where(unsqueeze(positions < length, iota(1, x.rank() - axis)), x,
                 target_.scalar(x.dtype(), fill));
  }

  /// Padding must not raise errors, so it gets a harmless divisor or index.
  constexpr Var harmless(Var x, IntSpan shape, Index fill) {
    for (Index axis = 0; axis < shape.size(); ++axis)
      x = masked(x, shape, axis, static_cast<double>(fill), false);
    return x;
  }

  /// Counts negative indices from the actual end, and sends those past it out of range, and past
  /// a scatter's spare slot.
  constexpr Var resolved(Var indices, Index dimension) {
    const Var length = cast(length_of(dimension), indices.dtype());
    const Var is_negative = indices < 0;
    const Var absolute = where(is_negative, indices + length, indices);
    const Var is_positive = absolute >= 0;
    return where(is_positive & (absolute < length), absolute, at_bounds({dimension})[0] + 1);
  }

  constexpr Vec<Var> translate(NodeId id) {
    const Node& node = source_[id];
    // A list of sizes gets no image: see `operand`.
    if (node.is_traced && !node.traced.contains(unknown) && !is_static(node.traced)) return {};
    if (node.op->kind == Op::Kind::leaf || !has_dynamic_operand(source_, node))
      return results_of(copier_.copy(id));
    refuse_pairs(node.shape);
    Vec<Var> operands;
    for (Index i = 0; i < node.operands.size(); ++i) operands.push_back(operand(node, i));
    if (node.subgraph_count != 0) return translate_control(node, operands);
    Padding padding(&source_[0], node);
    if (!can_be_padded(padding))
      refuse("cannot work along a bounded or batch dimension; a Session can run it");
    // Two different dimensions have no bound in common.
    if (node.op->function != Function::none) (void)at_bounds(node.shape);
    if (has_refused()) return {};
    for (const Padding::Mask& mask : padding.masks)
      operands[mask.operand] = with_mask(padding, mask, operands[mask.operand]);
    if (padding.treatment == Padding::Treatment::mean) return {translate_mean(padding, operands)};
    if (padding.treatment == Padding::Treatment::scatter)
      return {translate_scatter(node, operands)};
    return results_of(internals(target_).add_encoded(*node.op, operands, node.attributes));
  }

  /// A list of sizes holds the bounds where it decides a shape, and the lengths where it is data.
  constexpr Var operand(const Node& node, Index i) {
    const Node& given = source_[node.operands[i]];
    if (copier_.has(node.operands[i])) return copier_[node.operands[i]];
    if (node.op->decides_shape(i)) return target_.integers(at_bounds(given.traced));
    Vec<Var> lengths;
    for (const Index dimension : given.traced)
      lengths.push_back(unsqueeze(length_of(dimension), {0}));
    return cast(reshape(concat(lengths, 0), given.shape), given.dtype);
  }

  constexpr Vec<Var> translate_control(const Node& node, Vec<Var> operands) {
    Vec<Graph> bodies;
    for (const Graph& body : source_.subgraphs(node)) {
      bodies.push_back(pad_to_bounds(body, bounds_, true));
      if (!has_refused()) mistake_ = GraphInternals::mistake(bodies.back());
    }
    if (has_refused()) return {};
    operands.append(lengths_);
    return results_of(internals(target_).add_encoded(*node.op, operands, node.attributes, bodies));
  }

  constexpr Var translate_mean(const Padding& padding, Span<Var> operands) {
    const Var x = operands[0];
    Var count = target_.scalar(DType::i64, 1);
    for (const Padding::Mask& mask : padding.masks)
      count = count * length_of(padding[0].shape[mask.axis]);
    // Sixteen bits may hold neither the sum nor the count, and eight may not either.
    const DType wide = is_floating(x.dtype())   ? working_type(x.dtype())
                       : is_unsigned(x.dtype()) ? DType::u64
                                                : DType::i64;
    const Var total = target_.add(ops::reduce_sum, {cast(x, wide), operands[1]});
    return cast(total / cast(is_floating(wide) ? count : max(count, 1), wide), x.dtype());
  }

  /// Updates from the padding go to one more slot, which is then cut off.
  constexpr Var translate_scatter(const Node& node, Span<Var> operands) {
    const Index axis = node.attributes.as<ops::Axis>().axis;
    const Index dimension = source_[node.operands[0]].shape[axis];
    const IntSpan index_shape = source_[node.operands[1]].shape;
    const Index spare = operands[0].extent(axis);
    Var indices = harmless(resolved(operands[1], dimension), index_shape, spare);
    indices = masked(indices, index_shape, axis, static_cast<double>(spare));
    Ints pads = Ints::filled(2 * node.rank(), 0);
    pads[node.rank() + axis] = 1;
    return slice(internals(target_).add_encoded(
                     *node.op, {pad(operands[0], pads), indices, operands[2]}, node.attributes),
                 axis, 0, spare);
  }

  constexpr Var with_mask(const Padding& padding, const Padding::Mask& mask, Var x) {
    const IntSpan shape = padding[mask.operand].shape;
    if (mask.kind == Padding::Mask::Kind::fill) return masked(x, shape, mask.axis, mask.value);
    if (mask.kind == Padding::Mask::Kind::indices) x = resolved(x, padding[0].shape[mask.axis]);
    return harmless(x, shape, static_cast<Index>(mask.value));
  }

  const Graph& source_;
  Graph& target_;
  Span<Bound> bounds_;
  Copier copier_;
  Vec<Var> lengths_;
  NodeId current_ = no_node;
  Text mistake_;
};

constexpr Graph pad_to_bounds(const Graph& graph, Span<Bound> bounds, bool keeps_mistakes) {
  const Graph expanded = expand_mixing_composites(graph);
  Graph padded;
  const Text mistake = Padder(expanded, padded, bounds).run();
  if (mistake.view().empty()) return padded;
  internals(padded).keep_mistakes(keeps_mistakes);
  internals(padded).report_mistake(mistake, ErrorKind::unsupported);
  return padded;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
