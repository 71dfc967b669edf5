// Operators that read an image at positions that the data gives.
#pragma once

#include <tenon/io/onnx/import/ops/convolution.hpp>
#include <tenon/io/onnx/import/ops/interpolation.hpp>
#include <tenon/io/onnx/import/ops/roi_align.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/imported.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Mirrors a tap into the axis, about the centres of the edge elements or else their outer sides.
inline Tap reflected(const Tap& tap, Var extent, bool about_centres) {
  const Var period = about_centres ? max(extent * 2 - 2, 1) : extent * 2;
  const Var phase = mod(tap.index, period);
  return {min(phase, period - (about_centres ? phase : phase + 1)), tap.weight};
}

inline Var sample_at(Var x, Var grid, std::string_view mode, std::string_view padding,
                     bool aligns_corners) {
  const Index axes = x.rank() - 2;
  // In double precision, a float32 position is not rounded onto a tie, or off one.
  if (mode == "nearest" || x.dtype() == DType::f64) grid = cast(grid, DType::f64);
  const Filter filter{.is_cubic = mode.ends_with("cubic")};
  Vec<Vec<Tap>> all_taps;
  for (Index axis = 0; axis < axes; ++axis) {
    const Var extent = extent_of(x, 2 + axis);
    const Var size = cast(extent, grid.dtype());
    const Var unit = within_reach(pick(grid, axes - 1 - axis, -1)) + 1;
    Var position = aligns_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
    if (padding == "border" && !filter.is_cubic) position = clip(position, 0, size - 1);
    Vec<Tap> taps{{as_index(round(position)), x.graph().scalar(x.dtype(), 1)}};
    if (mode != "nearest") taps = taps_around(position, filter);
    for (Tap& tap : taps)
      tap = padding == "zeros"    ? zero_outside(tap, extent)
            : padding == "border" ? at_border(tap, extent)
                                  : reflected(tap, extent, aligns_corners);
    all_taps.push_back(taps);
  }
  const Var samples = along(range(extent_of(x, 0)), 0, axes + 1);
  return move_axis(interpolate(x, samples, all_taps), -1, 1);
}

inline void infer_grid_sample(Inference& in) {
  const IntSpan x = in[0].shape;
  const IntSpan grid = in[1].shape;
  if (require_same_dtype(in, 2) &&
      in.require(in[0].dtype == DType::f32 && x.size() == 4, "needs a batch of images") &&
      in.require(may_equal(grid, {x[0], unknown, unknown, 2}), "grid does not fit the input"))
    in.result(in[0].dtype, {x[0], x[1], grid[1], grid[2]});
}

inline Vec<Var> expand_grid_sample(Span<Var> operands, Attributes attributes) {
  const auto sample = attributes.as<ops::GridSample>();
  return {sample_at(operands[0], operands[1], "linear", sample.repeats_border ? "border" : "zeros",
                    sample.aligns_corners)};
}

inline constexpr Op grid_sample_op =
    defined_as(ops::onnx_grid_sample, infer_grid_sample, expand_grid_sample);

inline Results import_grid_sample(Site& site) {
  const Var x = interpolable(with_rank(site.input(), 3, max_rank, "the input"));
  const Var grid = widened(with_rank(site.input(1), x.rank(), "the grid"));
  if (!may_equal({grid.extent(0), grid.extent(-1)}, {x.extent(0), x.rank() - 2}))
    fail("the grid does not fit the input: ", operands_text({x, grid}));
  const std::string_view mode =
      site.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = site.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = site.flag("align_corners");
  const bool has_kernel = x.rank() == 4 && mode.ends_with("linear") && padding != "reflection" &&
                          x.dtype() == DType::f32 && grid.dtype() == DType::f32;
  if (!has_kernel) return site.narrowed(sample_at(x, grid, mode, padding, aligns_corners));
  return site.narrowed(site.graph.add(grid_sample_op, {x, grid},
                                      ops::GridSample{aligns_corners, padding == "border"}));
}

inline Var affine_grid(Site& site, Var theta) {
  const Var size = with_rank(site.input(1), 1, "'size'");
  const Index axes = fixed_extent(size, 0, "the length of 'size'") - 2;
  if (axes != 2 && axes != 3) fail("'size' must have 4 or 5 elements");
  const bool aligns_corners = site.flag("align_corners");
  const Var space = slice(size, 0, 2);
  const Var samples = element_of(size, 0);
  const auto coordinates_along = [&](Index axis) {
    const Var extent = cast(element_of(space, axis), theta.dtype());
    const Var at = cast(range(element_of(space, axis)), theta.dtype()) * 2;
    return (aligns_corners ? at / max(extent - 1, 1) : (at + 1) / extent) - 1;
  };
  // A product with only `axes` columns would fill no vector, so its rows are whole lines of the
  // grid: (1, y, z) times the line at the origin and the steps that y and z add to it.
  const auto column = [&](Index i) { return unsqueeze(pick(theta, i, 2), {1}); };
  const Var lines = slice(space, 0, 0, axes - 1);
  const Var first_line = along(coordinates_along(axes - 1), 0, 2) * column(0) + column(axes);
  Vec<Var> places{expand(site.graph.scalar(theta.dtype(), 1), lines)};
  Vec<Var> steps{first_line};
  for (Index i = 1; i < axes; ++i) {
    const Index axis = axes - 1 - i;
    places.push_back(expand(along(coordinates_along(axis), axis, axes - 1), lines));
    steps.push_back(expand(column(i), shape_of(first_line)));
  }
  const Var grid =
      matmul(flatten(stack(places, -1), -1),
             reshape_to(stack(steps, 1), {samples, axes, element_of(space, axes - 1) * axes}));
  return reshape_to(grid, {samples, space, axes});
}

inline Results import_affine_grid(Site& site) {
  return rounded_once(with_rank(site.input(), 3, "'theta'"),
                      [&](Var theta) { return affine_grid(site, theta); });
}

inline Results import_deform_conv(Site& site) {
  const Geometry geometry = conv_geometry(site, site.input(1));
  const Index axes = geometry.axes();
  const Var x = with_rank(site.wide_input(), axes + 2, "the input");
  const Index offset_groups = site.positive("offset_group", 1);
  const Var counts = window_counts(geometry, space_of(x));
  const Vec<Var> usual = geometry.tap_coordinates(counts);
  const Var taps = extent_of(usual[0], 0);
  const Var windows = extent_of(usual[0], 1);
  // Each group of channels that shares its offsets is treated as a sample of its own.
  const Var samples = extent_of(x, 0) * offset_groups;
  const Var images = reshape_to(x, {samples, extent_of(x, 1) / offset_groups, space_of(x)});
  const Var offsets = reshape_to(widened(site.input(2)), {samples, taps, axes, windows});
  Vec<Vec<Tap>> all_taps;
  for (Index axis = 0; axis < axes; ++axis) {
    const Var shift = pick(offsets, axis, 2);
    all_taps.push_back(taps_around(shift + cast(usual[axis], offsets.dtype()), {}));
    for (Tap& tap : all_taps.back()) tap = zero_outside(tap, extent_of(x, 2 + axis));
  }
  Var read = interpolate(images, along(range(samples), 0, 3), all_taps);
  if (site.has(4)) read = read * reshape_to(site.wide_input(4), {samples, taps, windows, 1});
  const Var columns = reshape_to(move_axis(read, -1, 1), {extents_of(x, 0, 2), taps, windows});
  const Var y = convolve_columns(site, columns, site.wide_input(1), counts);
  return site.narrowed(with_bias(site, y, 3));
}

inline constexpr Entry sampling_entries[] = {
    {"AffineGrid", 20, "align_corners", import_affine_grid},
    {"DeformConv", 19, "dilations group kernel_shape offset_group pads strides",
     import_deform_conv},
    {"GridSample", 16, "align_corners mode padding_mode", import_grid_sample},
    {"RoiAlign", 10,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     import_roi_align},
};

} // namespace tenon::inline TENON_ABI::detail::importer
