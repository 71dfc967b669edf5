// Pooling and unpooling.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/ops/geometry.hpp>
#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Geometry pool_geometry(Site& site) { return {site, site.integers("kernel_shape")}; }

/// Automatic padding fixes the number of windows, whichever way the file says to round.
inline bool rounds_up(Site& site, const Geometry& geometry) {
  return site.flag("ceil_mode") && !geometry.pads_to_same();
}

/// Where the maxima lie in the whole flattened input.
inline Var max_pool_indices(Site& site, Var padded, Var maxima, const Geometry& geometry) {
  const Var x = site.input();
  Vec<Var> position = geometry.tap_coordinates(space_of(maxima));
  for (Index axis = 0; axis < geometry.axes(); ++axis)
    position[axis] = position[axis] -
                     geometry.share_before(extent_of(padded, 2 + axis) - extent_of(x, 2 + axis));
  FlatPositions taps = flatten_positions(position, space_of(x));
  const Var best = argmax(unfolded(cast(x, DType::f64), taps, -infinity), 2, Reduced::keep);
  if (site.flag("storage_order")) {
    std::reverse(position.begin(), position.end());
    taps = flatten_positions(position, flipped(space_of(x), 0));
  }
  const Var planes = reshape_to(range(count_of(x, 0, 2)), {extents_of(x, 0, 2), 1, 1});
  const Var windows = extent_of(taps.index, 1);
  const Var within = gather(as_vector(taps.index), best * windows + range(windows));
  return reshape(within + planes * count_of(x, 2, x.rank()), shape_of(maxima));
}

inline Results import_max_pool(Site& site) {
  Geometry geometry = pool_geometry(site);
  const Var x = geometry.apply_auto_pad(site.input(), -infinity);
  const Var y = site.graph.add(
      ops::max_pool, {x}, ops::Pool{geometry.window(), geometry.kernel, rounds_up(site, geometry)});
  site.ignore("storage_order");
  if (!site.wants(1)) return y;
  return {y, max_pool_indices(site, x, y, geometry)};
}

inline Var pooled_mean(Site& site, Var x, bool counts_padding) {
  Geometry geometry = pool_geometry(site);
  const Var padded = geometry.apply_auto_pad(x, 0);
  const auto pool = [&](Var image) {
    return site.graph.add(
        ops::average_pool, {image},
        ops::AveragePool{{geometry.window(), geometry.kernel, rounds_up(site, geometry)},
                         counts_padding});
  };
  const Var y = pool(padded);
  if (counts_padding || padded.id() == x.id()) return y;
  // The zeros that were put around x have counted, so divide by the share that is not them.
  const Var ones = expand(site.graph.scalar(x.dtype(), 1), joined(site.graph, {1, 1, space_of(x)}));
  return y / pool(geometry.apply_auto_pad(ones, 0));
}

inline Var power_of(Var x, Index p) { return p == 1 ? abs(x) : p == 2 ? x * x : pow(abs(x), p); }
inline Var root_of(Var x, Index p) {
  return p == 1 ? x : p == 2 ? sqrt(x) : pow(x, 1 / static_cast<double>(p));
}

/// A sum over each window is a mean times the window's size, once no window hangs over the edge.
inline Var pooled_norm(Site& site, Var x) {
  const Index p = site.positive("p", 2);
  Geometry geometry = pool_geometry(site);
  const Var powers = geometry.apply_auto_pad(power_of(x, p), 0);
  const auto pool = [&](const Ints& pads, bool ceiling) {
    return site.graph.add(
        ops::average_pool, {powers},
        ops::AveragePool{{{geometry.strides, pads, geometry.dilations}, geometry.kernel, ceiling},
                         true});
  };
  Var means = pool(geometry.pads, rounds_up(site, geometry));
  if (rounds_up(site, geometry)) {
    const Var counts = space_of(means);
    for (Index axis = 0; axis < geometry.axes(); ++axis)
      geometry.pads[geometry.axes() + axis] += geometry.strides[axis] - 1;
    means = pool(geometry.pads, false);
    for (Index axis = 0; axis < geometry.axes(); ++axis)
      means = slice_between(means, 2 + axis, 0, element_of(counts, axis));
  }
  double taps = 1;
  for (const Index extent : geometry.kernel) taps *= static_cast<double>(extent);
  return root_of(means * taps, p);
}

inline Results import_lp_pool(Site& site) {
  return rounded_once(site.input(), [&](Var x) { return pooled_norm(site, x); });
}

inline Var pooled_globally(const Op& op, Var x) {
  return reduce(op, x, iota(2, with_rank(x, 2, max_rank, "the input").rank()), Reduced::keep);
}

inline Results import_global_lp_pool(Site& site) {
  const Index p = site.positive("p", 2);
  return rounded_once(site.input(), [&](Var x) {
    return root_of(pooled_globally(ops::reduce_sum, power_of(x, p)), p);
  });
}

inline Results import_max_unpool(Site& site) {
  const Geometry geometry = pool_geometry(site);
  const Var x = with_rank(site.input(), geometry.axes() + 2, "the input");
  Vec<Extents> extents;
  extents.push_back(extents_of(x, 0, 2));
  for (Index axis = 0; axis < geometry.axes(); ++axis) {
    const Index padding = geometry.pads[axis] + geometry.pads[geometry.axes() + axis];
    extents.push_back((extent_of(x, 2 + axis) - 1) * geometry.strides[axis] +
                      (geometry.reach(axis) - padding));
  }
  const Var shape = joined(site.graph, extents);
  const Var blank = as_vector(zeros(x.dtype(), shape));
  Var y = reshape(scatter_elements(blank, as_vector(site.input(1)), as_vector(x)), shape);
  // The indices count within the inferred shape, even when another is asked for.
  for (Index axis = 0; site.has(2) && axis < x.rank(); ++axis)
    y = pad_axis(y, axis, 0, element_of(site.input(2), axis) - extent_of(y, axis));
  return y;
}

inline constexpr Entry pooling_entries[] = {
    {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     [](Site& site) -> Results {
       return pooled_mean(site, site.input(), site.flag("count_include_pad"));
     }},
    {"GlobalAveragePool", 1, "",
     [](Site& site) -> Results { return pooled_globally(ops::reduce_mean, site.input()); }},
    {"GlobalLpPool", 2, "p", import_global_lp_pool},
    {"GlobalMaxPool", 1, "",
     [](Site& site) -> Results { return pooled_globally(ops::reduce_max, site.input()); }},
    {"LpPool", 2, "auto_pad ceil_mode dilations kernel_shape p pads strides", import_lp_pool},
    {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     import_max_pool},
    {"MaxUnpool", 9, "kernel_shape pads strides", import_max_unpool},
};

} // namespace tenon::inline TENON_ABI::detail::importer
