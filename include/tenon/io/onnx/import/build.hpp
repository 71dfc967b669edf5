// Pieces that the operators' expansions share. All work on symbolic dimensions.
#pragma once

#include <limits>
#include <unordered_map>

#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/arrange.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/range.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline Index checked_axis(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  return absolute_axis(axis, rank);
}

inline Var with_rank(Var x, Index lowest, Index highest, std::string_view what) {
  if (x.rank() >= lowest && x.rank() <= highest) return x;
  fail(what, " is ", operands_text({x}), ", but needs ", lowest == highest ? "" : "at least ",
       lowest, " axes",
       lowest == highest || highest == max_rank ? "" : join(", at most ", highest));
}
inline Var with_rank(Var x, Index rank, std::string_view what) {
  return with_rank(x, rank, rank, what);
}

inline Index fixed_extent(Var x, Index axis, std::string_view what) {
  const Index extent = x.extent(checked_axis(axis, x.rank()));
  if (is_symbolic(extent))
    fail(ErrorKind::unsupported, what, " must be known when the model is loaded");
  return extent;
}

/// Evaluates small computations on literals, so that the sizes they decide are known.
class LiteralFolder {
public:
  Var fold(Var value, int depth = 0) {
    const Node node = value.graph()[value.id()];
    if (node.op->kind == Op::Kind::leaf || node.subgraph_count != 0 || depth == max_depth ||
        !node.is_static() || node.size() > max_traced_size)
      return value;
    if (const auto known = folded_.find(value.id()); known != folded_.end()) return known->second;
    Vec<Var> operands;
    for (const Var operand : operands_of(value)) {
      operands.push_back(fold(operand, depth + 1));
      if (!operands.back()->is(ops::literal)) return value;
    }
    const Var result =
        fold_literals(internals(value.graph()).add_encoded(*node.op, operands, node.attributes));
    return folded_[value.id()] = result->is(ops::literal) ? result : value;
  }

private:
  static constexpr int max_depth = 24;
  std::unordered_map<NodeId, Var> folded_;
};

inline Var folded(Var value) { return LiteralFolder().fold(value); }

inline Var as_scalar(Var x) { return reshape(x, IntSpan()); }
inline Var as_int64(Var x) { return folded(cast(x, DType::i64)); }

/// In at least single precision.
inline Var widened(Var x) { return x.dtype() == DType::f64 ? x : cast(x, DType::f32); }

/// In at least single precision, and integers in double.
inline Var as_real(Var x) { return is_floating(x.dtype()) ? widened(x) : cast(x, DType::f64); }

inline Var zeros(DType dtype, Var shape) { return expand(shape.graph().scalar(dtype, 0), shape); }

/// One element of a vector, as a vector.
inline Var element_of(Var vector, Index i) { return gather(vector, vector.graph().integers({i})); }

/// The product of a list, as a list.
inline Var product_of(Var list) { return folded(prod(list, {0}, Reduced::keep)); }

/// One slice along an axis, without that axis.
inline Var pick(Var x, Index i, Index axis = 0) {
  return gather(x, x.graph().scalar(DType::i64, i), axis);
}

inline Var move_axis(Var x, Index from, Index to) {
  Ints order = iota(0, x.rank());
  order.erase(checked_axis(from, x.rank()));
  order.insert(checked_axis(to, x.rank()), absolute_axis(from, x.rank()));
  return transpose(x, order);
}

inline Var slice_between(Var x, Index axis, const Extents& start, const Extents& end) {
  Graph& graph = x.graph();
  return graph.add(
      ops::slice, {x, start.in(graph), end.in(graph), graph.integers({axis}), graph.integers({1})});
}

/// Negative amounts crop.
inline Var pad_axis(Var x, Index axis, const Extents& before, const Extents& after,
                    double fill = 0) {
  const Ints earlier = Ints::filled(axis, 0);
  const Ints later = Ints::filled(x.rank() - axis - 1, 0);
  const Var pads = joined(x.graph(), {earlier, before, later, earlier, after, later});
  if (pads->has_integers() && pads->traced == Ints::filled(2 * x.rank(), 0).span()) return x;
  return x.graph().add(ops::pad, {x, pads, x.graph().scalar(x.dtype(), fill)},
                       ops::Pad{PadMode::constant});
}

inline Var scaled(Var x, double factor) {
  if (factor == 1) return x;
  return is_floating(x.dtype()) ? x * factor : cast(cast(x, DType::f64) * factor, x.dtype());
}

/// A list of axes that only the run knows, as `rank` int64 that are 1 on those axes and else 0.
inline Var axis_marks(Var axes, Index rank) {
  Graph& graph = axes.graph();
  return scatter_elements(graph.integers(Ints::filled(rank, 0)), axes, full_like(axes, 1));
}

inline Var squeeze_by(Var x, Var axes) {
  if (axes->has_integers()) return squeeze(x, axes->traced);
  const Index rank = x.rank() - fixed_extent(axes, 0, "the number of axes");
  if (rank < 0) fail("there are more axes to drop than the ", x.rank(), " of the input");
  // The j-th kept axis comes after all those up to which at most j are kept.
  const Var kept_so_far = cumsum(1 - axis_marks(axes, x.rank()));
  const Var is_passed = kept_so_far <= along(x.graph().integers(iota(0, rank)), 0, 2);
  return reshape(x, gather(shape_of(x), sum(cast(is_passed, DType::i64), {1})));
}

inline Var unsqueeze_by(Var x, Var axes) {
  if (axes->has_integers()) return unsqueeze(x, axes->traced);
  const Var is_old = 1 - axis_marks(axes, x.rank() + fixed_extent(axes, 0, "the number of axes"));
  return reshape(x, gather(joined(x.graph(), {1, shape_of(x)}), cumsum(is_old) * is_old));
}

} // namespace tenon::inline TENON_ABI::detail::importer
