// The window attributes that convolutions and pooling share.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class Geometry {
public:
  /// `taps` is the window's extent on each spatial axis.
  Geometry(Site& site, IntSpan taps)
      : kernel(taps), strides(site.integers("strides", Ints::filled(axes(), 1))),
        pads(site.integers("pads", Ints::filled(2 * axes(), 0))),
        dilations(site.integers("dilations", Ints::filled(axes(), 1))),
        auto_pad(site.choice("auto_pad", {"NOTSET", "", "SAME_UPPER", "SAME_LOWER", "VALID"})) {
    if (strides.size() != axes() || dilations.size() != axes() || pads.size() != 2 * axes())
      fail("strides, pads or dilations do not fit ", axes(), " spatial axes");
    if (!are_within(strides, 1) || !are_within(dilations, 1) || !are_within(pads, 0))
      fail("strides, pads or dilations are out of range");
    for (const Index extent : kernel)
      if (!is_symbolic(extent) && !are_within({extent}, 1))
        fail("the window ", describe(kernel), " is empty or too large");
    if (auto_pad == "VALID" || pads_to_same()) pads = Ints::filled(2 * axes(), 0);
  }

  Geometry(const Window& window, IntSpan taps)
      : kernel(taps), strides(window.strides), pads(window.pads), dilations(window.dilations) {}

  Ints kernel;
  Ints strides;
  Ints pads;
  Ints dilations;
  std::string_view auto_pad;

  Window window() const { return {strides, pads, dilations}; }
  Var computed_kernel; ///< where the graph gives the extents that `kernel` lacks

  Index axes() const { return kernel.size(); }
  bool pads_to_same() const { return auto_pad.starts_with("SAME"); }

  Index reach(Index axis) const {
    if (is_symbolic(kernel[axis]))
      fail(ErrorKind::unsupported, "the window's size must be known when the model is loaded");
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }

  /// The part of `total` padding, a number or a `Var`, that goes before an axis.
  template <class Amount> Amount share_before(Amount total) const {
    return auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
  }

  /// Resolves automatic padding for x. What depends on a size that only the run knows cannot go in
  /// `pads`, so x is returned with that much `fill` around it.
  Var apply_auto_pad(Var x, double fill) {
    with_rank(x, axes() + 2, "the input");
    for (Index axis = 0; pads_to_same() && axis < axes(); ++axis) {
      const Index stride = strides[axis];
      const Var past_last_start =
          stride == 1 ? x.graph().integers({0}) : mod(extent_of(x, 2 + axis) - 1, stride);
      const Var total = max((reach(axis) - 1) - past_last_start, 0);
      const Var before = share_before(total);
      if (total->has_integers()) {
        pads[axis] = before->traced[0];
        pads[axes() + axis] = total->traced[0] - pads[axis];
      } else {
        x = pad_axis(x, 2 + axis, before, total - before, fill);
      }
    }
    return x;
  }

  Var kernel_list(Graph& graph) const {
    return computed_kernel.has_value() ? computed_kernel : graph.integers(kernel);
  }

  /// How many whole windows fit along one axis of that extent.
  Var window_count(Index axis, Var extent) const {
    const Var last_tap = (element_of(kernel_list(extent.graph()), axis) - 1) * dilations[axis];
    return (extent - last_tap + (pads[axis] + pads[axes() + axis] + strides[axis] - 1)) /
           strides[axis];
  }

  /// For each spatial axis, the coordinate that each tap of each window reads, as [taps, windows].
  /// `counts` lists the number of windows along each axis.
  Vec<Var> tap_coordinates(Var counts) const {
    Graph& graph = counts.graph();
    const Var sizes = kernel_list(graph);
    const Var grid = joined(graph, {sizes, counts});
    Vec<Var> result;
    for (Index axis = 0; axis < axes(); ++axis) {
      const Var taps = along(range(element_of(sizes, axis)), axis, 2 * axes());
      const Var starts = along(range(element_of(counts, axis)), axis, axes());
      const Var offsets = taps * dilations[axis] - pads[axis];
      const Var all = expand(offsets + starts * strides[axis], grid);
      result.push_back(reshape_to(all, {product_of(sizes), product_of(counts)}));
    }
    return result;
  }
};

/// Positions in a flattened space. Those outside it are moved inside.
struct FlatPositions {
  Var index;
  Var is_inside;
};

/// `space` lists the extents, and `position` has an int64 tensor of coordinates for each.
inline FlatPositions flatten_positions(Span<Var> position, Var space) {
  FlatPositions flat;
  for (Index axis = 0; axis < position.size(); ++axis) {
    const Var extent = element_of(space, axis);
    const Var nearest = clip(position[axis], 0, extent - 1);
    const Var is_inside = nearest == position[axis];
    if (axis == 0) flat = {nearest, is_inside};
    else flat = {flat.index * extent + nearest, flat.is_inside & is_inside};
  }
  return flat;
}

inline Var space_of(Var x) { return extents_of(x, 2, x.rank()); }

/// [batch, channels, all the spatial axes as one].
inline Var planes_of(Var x) {
  return reshape_to(x, {extents_of(x, 0, 2), count_of(x, 2, x.rank())});
}

/// What each tap of each window reads, as [batch, channels, taps, windows].
inline Var unfolded(Var x, const FlatPositions& taps, double fill) {
  return where(taps.is_inside, gather(planes_of(x), taps.index, 2),
               x.graph().scalar(x.dtype(), fill));
}

inline Var window_counts(const Geometry& geometry, Var space) {
  Vec<Var> counts;
  for (Index axis = 0; axis < geometry.axes(); ++axis)
    counts.push_back(geometry.window_count(axis, element_of(space, axis)));
  return concat(counts, 0);
}

} // namespace tenon::inline TENON_ABI::detail::importer
