// Padding is copies: one for the interior, and for each border a fill or a view of the interior.
#pragma once

#include <tenon/ops/pad.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Repeating an axis many times over would take as many steps.
constexpr bool accepts_pad(const Graph& graph, const Node& node) {
  if (!node.is(ops::pad) || !graph[node.operands[1]].has_integers()) return false;
  if (node.attributes.as<ops::Pad>().mode <= PadMode::edge) return true;
  constexpr Index most_repeats = 8;
  const IntSpan pads = graph[node.operands[1]].traced;
  for (Index axis = 0; axis < node.rank(); ++axis) {
    const Index added =
        greater_of<Index>(pads[axis], 0) + greater_of<Index>(pads[node.rank() + axis], 0);
    if (added > most_repeats * (node.shape[axis] - added)) return false;
  }
  return true;
}

class PaddedAxis {
public:
  constexpr PaddedAxis(const Graph& graph, const Node& node, Index axis)
      : axis_(axis), mode_(node.attributes.as<ops::Pad>().mode),
        extent_(graph[node.operands[0]].shape[axis]), before_(graph[node.operands[1]].traced[axis]),
        after_(graph[node.operands[1]].traced[node.rank() + axis]),
        start_(clamped<Index>(before_, 0, node.shape[axis])),
        kept_(
            greater_of<Index>(extent_ + lesser<Index>(before_, 0) + lesser<Index>(after_, 0), 0)) {}

  constexpr Placed source_of(const Placed& x) const {
    return x.sliced(axis_, greater_of<Index>(-before_, 0), kept_);
  }
  constexpr Placed interior_of(const Placed& y) const { return y.sliced(axis_, start_, kept_); }

  /// Completes `y`, whose interior along this axis is already written.
  constexpr void emit_borders(Planner& planner, const Placed& y, const Placed& fill) const {
    emit_border(planner, y, fill, 0, start_);
    emit_border(planner, y, fill, start_ + kept_, y.shape[axis_]);
  }

private:
  constexpr Index source(Index at) const {
    return padded_source(mode_, at, extent_, before_, after_) + before_;
  }

  constexpr void emit_border(Planner& planner, const Placed& y, const Placed& fill, Index at,
                             Index end) const {
    if (mode_ == PadMode::constant) {
      const Placed border = y.sliced(axis_, at, end - at);
      return planner.emit_copy(fill.broadcast_to(border.shape), border);
    }
    while (at < end) {
      const Index step = at + 1 < end ? source(at + 1) - source(at) : 0;
      Index count = mode_ == PadMode::edge ? end - at : 1;
      while (at + count < end && source(at + count) == source(at) + count * step) ++count;
      planner.emit_copy(y.sliced(axis_, source(at), count, step), y.sliced(axis_, at, count));
      at += count;
    }
  }

  Index axis_;
  PadMode mode_;
  Index extent_;
  Index before_;
  Index after_;
  Index start_; ///< of the interior in the result
  Index kept_;
};

constexpr void lower_pad(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed fill = planner.value(node.operands[2]);
  Placed x = planner.value(node.operands[0]);
  Vec<Placed> regions{planner.allocate(id, order_like(x, node.shape), Fit::any)};
  for (Index axis = 0; axis < node.rank(); ++axis) {
    const PaddedAxis padded_axis(planner.graph, node, axis);
    x = padded_axis.source_of(x);
    regions.push_back(padded_axis.interior_of(regions.back()));
  }
  planner.emit_copy(x, regions.back());
  for (Index axis = node.rank() - 1; axis >= 0; --axis)
    PaddedAxis(planner.graph, node, axis).emit_borders(planner, regions[axis], fill);
}

inline constexpr Lowering pad_lowering{accepts_pad, lower_pad};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
