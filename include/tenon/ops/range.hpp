// Evenly spaced numbers.
#pragma once

#include <tenon/ops/axes.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// How many steps lie before `limit`; `max_elements + 1` stands for any larger number.
constexpr Index integer_range_count(Index start, Index limit, Index step) {
  if (step > 0 ? limit <= start : limit >= start) return 0;
  const auto distance = [](Index a, Index b) {
    return static_cast<std::uint64_t>(greater_of(a, b)) - static_cast<std::uint64_t>(lesser(a, b));
  };
  const std::uint64_t further = (distance(start, limit) - 1) / distance(step, 0);
  return static_cast<Index>(lesser<std::uint64_t>(further, max_elements)) + 1;
}

constexpr Index floating_range_count(double start, double limit, double step) {
  const double steps = (limit - start) / step;
  if (steps != steps || steps > static_cast<double>(max_elements)) return max_elements + 1;
  if (steps <= 0) return 0;
  const auto whole = static_cast<Index>(steps);
  return static_cast<double>(whole) < steps ? whole + 1 : whole;
}

constexpr Index range_count(const Node& start, const Node& limit, const Node& step) {
  if (!start.is(ops::literal) || !step.is(ops::literal)) return unknown;
  if (!limit.is(ops::literal)) {
    const bool counts_to_size =
        limit.is_traced && start.element<Index>(0) == 0 && step.element<Index>(0) == 1;
    return counts_to_size ? limit.traced[0] : unknown;
  }
  if (is_floating(start.dtype))
    return floating_range_count(start.element<double>(0), limit.element<double>(0),
                                step.element<double>(0));
  return integer_range_count(start.element<Index>(0), limit.element<Index>(0),
                             step.element<Index>(0));
}

constexpr void infer_range(Inference& in) {
  if (!require_same_dtype(in, 3) ||
      !in.require(in[0].dtype != DType::boolean, "needs numbers, not bool") ||
      !in.require(in[0].rank() + in[1].rank() + in[2].rank() == 0, "needs scalars") ||
      !in.require(!in[2].is(ops::literal) || in[2].element<double>(0) != 0, "step is zero"))
    return;
  const Index count = range_count(in[0], in[1], in[2]);
  if (in[0].has_integers() && in[2].has_integers() && is_traceable(in[0].dtype, {count})) {
    Ints elements;
    for (Index i = 0; i < count; ++i)
      elements.push_back(wrapping_add(in[0].traced[0], wrapping_multiply(i, in[2].traced[0])));
    in.trace(elements);
  }
  in.result(in[0].dtype, {count});
}

TENON_DECL void reference_range(const Call& call);

/// The typed function gives int64, so `emit` computes other ranges from one of those.
constexpr bool spell_range(Spelling& out) {
  out.trailing = "g";
  return out.call("range", comma_separated({out[0].element<Index>(0), out[1].element<Index>(0),
                                            out[2].element<Index>(0)}));
}

} // namespace detail

namespace ops {
/// (start, limit, step), all scalars.
inline constexpr Op range = detail::built_in({.name = "range",
                                              .min_operands = 3,
                                              .shape_operands = 0b111,
                                              .infer = detail::infer_range,
                                              .reference = detail::reference_range,
                                              .spell = detail::spell_range});
} // namespace ops

/// `start`, `start + step`, and so on, stopping before `limit`.
constexpr Var range(Var start, Var limit, Var step) {
  return start.graph().add(ops::range, {start, limit, step});
}

/// 0 to `count - 1`; `count` has one element.
constexpr Var range(Var count) {
  Graph& graph = count.graph();
  const Var limit = reshape(count, IntSpan());
  const Var start = graph.scalar(count.dtype(), 0);
  return range(start, limit, graph.scalar(count.dtype(), 1));
}

/// The same as a value of a declared graph: `range<0, 6, 2>(g)` is the int64s [0, 2, 4].
template <Index Start, Index Limit, Index Step = 1>
  requires(Step != 0)
constexpr Value<Index, detail::integer_range_count(Start, Limit, Step)> range(Graph& graph) {
  const Var start = graph.scalar(DType::i64, Start);
  const Var limit = graph.scalar(DType::i64, Limit);
  return Value<Index, detail::integer_range_count(Start, Limit, Step)>(
      range(start, limit, graph.scalar(DType::i64, Step)));
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/range.ipp>
#endif
