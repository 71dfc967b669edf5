// Reading a tensor between its elements.
#pragma once

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/taps.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

using namespace resampling;

/// In a type that holds x's elements, and their weighted sums.
inline Var interpolable(Var x) { return size_of(x.dtype()) > 2 ? as_real(x) : widened(x); }

/// Reads all the channels of x at many positions, given as taps for each spatial axis and as the
/// `sample` of the batch. These broadcast together, and the result has one more axis, the channels.
/// `combine` joins the weighted elements.
inline Var interpolate(Var x, Var sample, Span<Vec<Tap>> axes, const Op& combine = ops::add) {
  constexpr Index max_corners = 1024;
  Vec<Tap> corners{{sample, {}}};
  for (Index axis = 0; axis < axes.size(); ++axis) {
    Vec<Tap> extended;
    for (const Tap& corner : corners)
      for (const Tap& tap : axes[axis])
        extended.push_back({corner.index * extent_of(x, 2 + axis) + tap.index,
                            axis == 0 ? tap.weight : corner.weight * tap.weight});
    if (extended.size() > max_corners)
      fail(ErrorKind::unsupported, "there are too many spatial axes to interpolate");
    corners = extended;
  }
  const Var pixel_count = extent_of(x, 0) * count_of(x, 2, x.rank());
  // Flattening puts each pixel's channels side by side in memory, where they are quick to read.
  const Var pixels = as_vector(move_axis(x, 1, -1));
  // Zero times infinity is NaN, so a corner that counts for nothing reads a copy that is finite.
  const Var finite = where(abs(pixels) < infinity, pixels, 0);
  const Var table = reshape_to(concat({pixels, finite}, 0), {pixel_count * 2, extent_of(x, 1)});
  Var total;
  for (const Tap& corner : corners) {
    const Var weight = cast(corner.weight, x.dtype());
    const Var read = gather(table, where(weight == 0, corner.index + pixel_count, corner.index));
    const Var term = read * unsqueeze(weight, {-1});
    total = total.has_value() ? x.graph().add(combine, {total, term}) : term;
  }
  return total;
}

} // namespace tenon::inline TENON_ABI::detail::importer
