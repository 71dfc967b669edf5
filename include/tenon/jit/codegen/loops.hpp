// The loops that steps are made of. Each is the same whether its sizes are constants or words, so
// specialising a routine does not change its results.
#pragma once

#include <tenon/jit/codegen/elementwise.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

using Values = Vec<Value>;

/// One axis of several operands.
struct Axis {
  Value extent;
  Values strides;
};

inline Value position_count(Writer& writer, Span<Axis> axes) {
  Value count = writer.index(1);
  for (const Axis& axis : axes) count = count * axis.extent;
  return count;
}

inline Values moved(Values offsets, const Axis& axis, Value steps) {
  for (Index k = 0; k < offsets.size(); ++k) offsets[k] = offsets[k] + steps * axis.strides[k];
  return offsets;
}

/// Calls `body(offsets)` for the positions from `first` to `last`, of which there is at least one,
/// counting with the last axis fastest. It divides only once for each run along that axis.
inline void for_each_position(Writer& writer, Span<Axis> given, Value first, Value last,
                              const Values& origin,
                              const std::function<void(const Values&)>& body) {
  Vec<Axis> axes;
  for (const Axis& axis : given)
    if (!axis.extent.is(1)) axes.push_back(axis);
  if (axes.empty()) return body(origin);
  const Axis& inner = axes.back();
  const auto run = [&](const Values& start, Value from, Value to) {
    writer.loop(from, to, 1, [&](Value i) { body(moved(start, inner, i)); });
  };
  if (axes.size() == 1) return run(origin, first, last);

  const Variable position = writer.variable(first);
  writer.do_while([&] {
    const Value now = position.get();
    Values start = origin;
    Value rest = now / inner.extent;
    const Value from = now - rest * inner.extent;
    for (Index i = axes.size() - 2; i > 0; --i) {
      start = moved(start, axes[i], rest % axes[i].extent);
      rest = rest / axes[i].extent;
    }
    const Value count = smaller(inner.extent - from, last - now);
    run(moved(start, axes[0], rest), from, from + count);
    position.set(now + count);
    return now + count < last;
  });
}

/// Some of the `size` columns of a row. They start at a whole vector, and end at one or at the end.
struct Columns {
  Value first;
  Value last;
  Value size;
};

using PartBody = std::function<void(Value column, Part part)>;

/// Calls `body` for each whole vector, and then for the rest.
inline void for_each_part(Writer& writer, const Columns& columns, int lanes, const PartBody& body) {
  const Value whole_end = columns.last & -lanes;
  writer.loop(columns.first, whole_end, lanes, [&](Value at) { body(at, writer.whole(lanes)); });
  const Value rest = columns.size & (lanes - 1);
  if (lanes > 1 && !rest.is(0))
    writer.when(whole_end < columns.last, [&] { body(whole_end, {lanes, rest}); });
}

/// Combines the vectors `item(column, part)` lane by lane, in `chains` that hide the latency.
/// `identity` is of their width, and `chains` is a power of two.
inline Value fold_parts(Writer& writer, const Columns& columns, Function combine, Value identity,
                        int chains, const std::function<Value(Value, Part)>& item) {
  const int lanes = identity.lanes;
  const Variable total = writer.variable(identity);
  Columns rest = columns;
  if (chains > 1) {
    rest.first = columns.first + ((columns.last - columns.first) & -(chains * lanes));
    writer.when(columns.first < rest.first, [&] {
      std::vector<Variable> sums{total};
      while (std::ssize(sums) < chains) sums.push_back(writer.variable(identity));
      writer.loop(columns.first, rest.first, chains * lanes, [&](Value column) {
        for (const Variable& sum : sums) {
          const Value next = item(column, writer.whole(lanes));
          sum.set(compute(combine, sum.get(), next));
          column = column + lanes;
        }
      });
      for (std::size_t half = sums.size() / 2; half > 0; half /= 2)
        for (std::size_t i = 0; i < half; ++i)
          sums[i].set(compute(combine, sums[i].get(), sums[half + i].get()));
    });
  }
  for_each_part(writer, rest, lanes, [&](Value column, Part part) {
    Value next = item(column, part);
    if (!part.is_whole()) next = select(part.mask(), next, identity);
    total.set(compute(combine, total.get(), next));
  });
  return total.get();
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
