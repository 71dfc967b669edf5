// Reductions, running sums, and the softmax family.
#pragma once

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/cumulative.hpp>
#include <tenon/ops/statistics.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Reduces over a node's axes, keeping them.
struct Reducer {
  Var axes;

  Var operator()(const Op& op, Var x) const {
    if (axes->has_integers()) return reduce(op, x, axes->traced, Reduced::keep);
    return x.graph().add(op, {x, axes});
  }
};

/// `Formula` gives the result from the input and a `Reducer`. The axes became an input in `Moved`.
template <Var (*Formula)(Var, const Reducer&), Index Moved = 18> Results reduction(Site& site) {
  const Var x = site.input();
  Var axes = site.list("axes", 1, Moved);
  const bool keeps_all = site.flag("noop_with_empty_axes");
  if (!axes.has_value() || axes.extent(0) == 0)
    axes = site.graph.integers(iota(0, keeps_all ? 0 : x.rank()));
  const Var kept = Formula(x, {axes});
  return site.flag("keepdims", true) ? kept : squeeze_by(kept, axes);
}

template <const Op& Definition> Var plain(Var x, const Reducer& over) {
  return over(Definition, x);
}

inline Var l1_norm(Var x, const Reducer& over) { return over(ops::reduce_sum, abs(x)); }
inline Var sum_of_squares(Var x, const Reducer& over) {
  return rounded_once(x, [&](Var wide) { return over(ops::reduce_sum, wide * wide); });
}
inline Var l2_norm(Var x, const Reducer& over) {
  return cast(sqrt(sum_of_squares(as_real(x), over)), x.dtype());
}
inline Var log_sum(Var x, const Reducer& over) {
  return cast(log(over(ops::reduce_sum, as_real(x))), x.dtype());
}

inline Var log_sum_exp(Var x, const Reducer& over) {
  return cast(log_sum_exp_over(as_real(x), over), x.dtype());
}

template <const Op& Definition> Results arg_reduction(Site& site) {
  const Var x = site.input();
  const Index axis = site.axis(0, x.rank());
  const Var kept =
      site.graph.add(Definition, {x}, ops::ArgReduce{{axis}, site.flag("select_last_index")});
  return site.flag("keepdims", true) ? kept : squeeze(kept, {axis});
}

/// Running sums or products, whose first element is `neutral` if they leave out their own.
inline Var running(const Op& op, Var x, Index axis, bool is_exclusive, bool is_reversed) {
  const double neutral = op == ops::cumprod ? 1 : 0;
  if (is_reversed) x = flipped(x, axis);
  if (is_exclusive) x = slice(pad_axis(x, axis, 1, 0, neutral), axis, 0, -1);
  x = x.graph().add(op, {x}, ops::Axis{axis});
  return is_reversed ? flipped(x, axis) : x;
}

/// Applies `along_axis(x, axis)`. An axis that only the run knows is first made the second of
/// three, the others holding all that comes before and after it. The last `kept` axes stay apart.
template <class Apply> Var on_axis(Var x, Var axis, const Apply& along_axis, Index kept = 0) {
  axis = as_vector(as_int64(as_scalar(axis)));
  if (axis->has_integers()) return along_axis(x, checked_axis(axis->traced[0], x.rank()));
  const Index merged = x.rank() - kept;
  const Var shape = extents_of(x, 0, merged);
  const Var positions = x.graph().integers(iota(0, merged));
  const Var chosen = gather(x.graph().integers(iota(0, x.rank())), axis);
  const Var before = prod(where(positions < chosen, shape, 1));
  const Var after = prod(where(positions > chosen, shape, 1));
  const Var result = along_axis(
      reshape_to(x, {before, gather(shape, chosen), after, extents_of(x, merged, x.rank())}), 1);
  return reshape_to(result, {where(positions == chosen, extent_of(result, 1), shape),
                             extents_of(result, 3, result.rank())});
}

template <const Op& Definition> Results import_running(Site& site) {
  return on_axis(site.input(), site.input(1), [&](Var x, Index axis) {
    return running(Definition, x, axis, site.flag("exclusive"), site.flag("reverse"));
  });
}

/// Before opset 13 these act on all the axes from `axis` on, as if they were one.
template <Var (*Normalize)(Var, Index)> Results softmax_like(Site& site) {
  const Var x = site.input();
  const Index axis = site.axis(site.opset < 13 ? 1 : -1, x.rank());
  if (site.opset >= 13 || axis == x.rank() - 1) return Normalize(x, axis);
  return reshape(Normalize(flatten(x, axis), 1), shape_of(x));
}

inline Var hardmax(Var x, Index axis) {
  // An empty axis has no largest element, so each is given one that cannot win.
  const Var best = argmax(pad_axis(x, axis, 0, 1, -infinity), axis, Reduced::keep);
  return cast(best == coordinates(x, axis), x.dtype());
}

inline constexpr std::string_view reduce_attributes = "axes keepdims noop_with_empty_axes";

inline constexpr Entry reduction_entries[] = {
    {"ArgMax", 1, "axis keepdims select_last_index", arg_reduction<ops::argmax>},
    {"ArgMin", 1, "axis keepdims select_last_index", arg_reduction<ops::argmin>},
    {"CumProd", 26, "exclusive reverse", import_running<ops::cumprod>},
    {"CumSum", 11, "exclusive reverse", import_running<ops::cumsum>},
    {"Hardmax", 1, "axis", softmax_like<hardmax>},
    {"LogCumSumExp", 29, "axis",
     [](Site& site) -> Results {
       const Var x = site.input();
       return site.graph.add(ops::log_cumsum_exp, {x}, ops::Axis{site.axis(0, x.rank())});
     }},
    {"LogSoftmax", 1, "axis", softmax_like<tenon::log_softmax>},
    {"ReduceL1", 1, reduce_attributes, reduction<l1_norm>},
    {"ReduceL2", 1, reduce_attributes, reduction<l2_norm>},
    {"ReduceLogSum", 1, reduce_attributes, reduction<log_sum>},
    {"ReduceLogSumExp", 1, reduce_attributes, reduction<log_sum_exp>},
    {"ReduceMax", 1, reduce_attributes, reduction<plain<ops::reduce_max>>},
    {"ReduceMean", 1, reduce_attributes, reduction<plain<ops::reduce_mean>>},
    {"ReduceMin", 1, reduce_attributes, reduction<plain<ops::reduce_min>>},
    {"ReduceProd", 1, reduce_attributes, reduction<plain<ops::reduce_prod>>},
    {"ReduceSum", 1, reduce_attributes, reduction<plain<ops::reduce_sum>, 13>},
    {"ReduceSumSquare", 1, reduce_attributes, reduction<sum_of_squares>},
    {"Softmax", 1, "axis", softmax_like<tenon::softmax>},
};

} // namespace tenon::inline TENON_ABI::detail::importer
