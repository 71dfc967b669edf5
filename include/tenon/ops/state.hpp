// Declaring state; ir/state.hpp says what it is in a graph.
#pragma once

#include <tenon/ir/state.hpp>
#include <tenon/ops/concat.hpp>
#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// State with a first value has a second part with this after its name, which is 0 until a run.
inline constexpr std::string_view started_suffix = ".started";

/// What `update` replaces: the value itself, or what is stored of state that has a first value.
constexpr Var stored_part(Var value) {
  if (!value->is(ops::where) || !value.operand(1)->is(ops::input)) return value;
  const bool has_flag = value.graph().find(Text(value.operand(1)->name, started_suffix)) != no_node;
  return has_flag ? value.operand(1) : value;
}

/// `history` joined with x, of which the end becomes the next history.
constexpr Var slide_over(Var history, Var x, Index axis) {
  const Var seen = concat({history, x}, axis);
  history.graph().output(Text(next_prefix, history->name), slice(seen, axis, x.extent(axis)));
  return seen;
}

} // namespace detail

/// Makes `value` what `target` is in the next run. The target is `state`, or a weight, which a
/// `Trainer` then replaces after each step instead of training it.
///
///     update(average, 0.99 * average + 0.01 * mean(x));
constexpr void update(Var target, Var value) {
  if (!detail::fault_of(target.graph()).empty()) return; // it is a compile error already
  const Var stored = detail::stored_part(target);
  if (!stored->is(ops::param) && !stored->is(ops::input))
    detail::fail("update: only a weight or state can be updated");
  if (value.dtype() != stored.dtype() || !detail::may_equal(value.shape(), stored.shape()))
    detail::fail("update: '", stored->name, "' cannot become ", detail::operands_text({value}));
  stored.graph().output(Text(detail::next_prefix, stored->name), value);
}

/// A value that a `Model` or a `Session` keeps from one run to the next. It starts as zeros, and
/// needs one `update`.
///
///     const Var total = state(g, "total", DType::f32, {4});
///     update(total, total + x);
constexpr Var state(Graph& graph, std::string_view name, DType dtype, IntSpan shape) {
  return graph.input(name, dtype, shape);
}

/// The same, but it starts as `first`, which may be a weight: `state(g, "hidden", learned)`.
constexpr Var state(Graph& graph, std::string_view name, Var first) {
  const Var stored = state(graph, name, first.dtype(), first.shape());
  const Var started = state(graph, Text(name, detail::started_suffix), DType::i64, {1});
  update(started, graph.integers({1}));
  return where(reshape(started, IntSpan()) > 0, stored, first);
}

/// `x` after the `count` steps of that axis that came before it, which are state and start as
/// zeros. A run costs only the new steps, however long the history is.
///
///     const Var seen = with_history(x, 2, 1024, "layer.history"); // [1, 16, 64] -> [1, 16, 1088]
constexpr Var with_history(Var x, Index axis, Index count, std::string_view name) {
  if (!detail::fault_of(x.graph()).empty()) return x;
  axis = detail::absolute_axis(axis, x.rank());
  if (axis < 0 || axis >= x.rank() || count < 0 || !x->is_static())
    detail::fail("with_history: cannot keep ", count, " steps of axis ", axis, " of ",
                 detail::operands_text({x}));
  if (count == 0) return x;
  Ints shape = x.shape();
  shape[axis] = count;
  return detail::slide_over(state(x.graph(), name, x.dtype(), shape), x, axis);
}

} // namespace tenon::inline TENON_ABI
