// Convolution, its transpose, and folding columns into an image.
#pragma once

#include <tenon/io/onnx/import/ops/geometry.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/imported.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Geometry conv_geometry(Site& site, Var weight) {
  const IntSpan taps = with_rank(weight, 3, max_rank, "the weight").shape().from(2);
  const Ints stated = site.integers("kernel_shape", taps);
  if (!may_equal(stated, taps))
    fail("'kernel_shape' is ", describe(stated), ", but the weight is ", operands_text({weight}));
  Geometry geometry(site, stated);
  if (!is_static(stated)) geometry.computed_kernel = space_of(weight);
  return geometry;
}

/// An operand of a product. If the bias, input 2, follows, 16-bit sums are not rounded before it.
inline Var factor_input(Site& site, Index i) {
  return site.has(2) ? site.wide_input(i) : site.input(i);
}

inline Var with_bias(Site& site, Var y, Index input) {
  return site.has(input) ? add_bias(y, site.wide_input(input)) : y;
}

inline Var add_convolution(Site& site, const Op& op, Var x, Var weight, const Geometry& geometry) {
  return site.graph.add(op, {x, weight}, ops::Conv{geometry.window(), site.positive("group", 1)});
}

inline Results import_conv(Site& site) {
  Geometry geometry = conv_geometry(site, site.input(1));
  const Var x = geometry.apply_auto_pad(factor_input(site, 0), 0);
  const Var y = add_convolution(site, ops::conv, x, factor_input(site, 1), geometry);
  return site.narrowed(with_bias(site, y, 2));
}

inline Results import_conv_transpose(Site& site) {
  Geometry geometry = conv_geometry(site, site.input(1));
  const Index axes = geometry.axes();
  const Var x = with_rank(factor_input(site, 0), axes + 2, "the input");
  const Ints extra = site.integers("output_padding", Ints::filled(axes, 0));
  const Ints stated = site.integers("output_shape", {});
  if (extra.size() != axes || !are_within(extra, 0) || !are_within(stated, 0) ||
      (!stated.empty() && stated.size() != axes && stated.size() != axes + 2))
    fail("'output_padding' or 'output_shape' does not fit ", axes, " spatial axes");

  // The padding that gives the wanted size. It crops the result, and never extends its start.
  Vec<Var> totals;
  for (Index axis = 0; axis < axes && (!stated.empty() || geometry.pads_to_same()); ++axis) {
    const Index stride = geometry.strides[axis];
    const Index overlap = geometry.reach(axis) + extra[axis] - stride;
    if (stated.empty()) totals.push_back(site.graph.integers({overlap}));
    else
      totals.push_back(extent_of(x, 2 + axis) * stride +
                       (overlap - stated[stated.size() - axes + axis]));
    const Var total = totals.back();
    const bool is_known = total->has_integers();
    geometry.pads[axis] =
        is_known ? geometry.share_before(greater_of<Index>(total->traced[0], 0)) : 0;
    geometry.pads[axes + axis] = is_known ? total->traced[0] - geometry.pads[axis] : 0;
  }
  for (Index axis = 0; axis < axes; ++axis) geometry.pads[axes + axis] -= extra[axis];
  Var y = add_convolution(site, ops::conv_transpose, x, factor_input(site, 1), geometry);
  for (Index axis = 0; axis < totals.size(); ++axis) {
    if (totals[axis]->has_integers()) continue;
    const Var before = geometry.share_before(max(totals[axis], 0));
    y = pad_axis(y, 2 + axis, -before, before - totals[axis]);
  }
  return site.narrowed(with_bias(site, y, 2));
}

/// Finishes a convolution whose windows have been laid out as [batch, channels, taps, windows].
inline Var convolve_columns(Site& site, Var columns, Var weight, Var window_counts) {
  const Index groups = site.positive("group", 1);
  const Var batch = extent_of(columns, 0);
  const Var outputs = extent_of(weight, 0);
  const Var depth = count_of(weight, 1, weight.rank());
  const Var filters = reshape_to(weight, {groups, outputs / groups, depth});
  const Var grouped = reshape_to(columns, {batch, groups, depth, extent_of(columns, 3)});
  return reshape_to(matmul(filters, grouped), {batch, outputs, window_counts});
}

inline Var scatter_columns(Var x, Var space, const Geometry& geometry) {
  Graph& graph = x.graph();
  const FlatPositions taps =
      flatten_positions(geometry.tap_coordinates(window_counts(geometry, space)), space);
  const Var leading = joined(graph, {extent_of(x, 0), extent_of(x, 1) / extent_of(taps.index, 0)});
  const Var parts =
      planes_of(where(taps.is_inside, reshape_to(x, {leading, shape_of(taps.index)}), 0));
  const Var blank = zeros(x.dtype(), joined(graph, {leading, product_of(space)}));
  const Var places = expand(as_vector(taps.index), shape_of(parts));
  return reshape_to(scatter_elements(blank, places, parts, 2, Combine::add), {leading, space});
}

inline void infer_col2im(Inference& in) {
  const auto fold = in.attributes.as<ops::Col2Im>();
  const IntSpan x = in[0].shape;
  Ints space;
  if (!require_list(in, 1, space) || !in.require(x.size() == 3, "needs [batch, taps, windows]") ||
      !in.require(!space.empty() && fold.axes() == space.size() &&
                      fold.window.size() == space.size() && fold.dilations.size() == space.size() &&
                      fold.pads.size() == 2 * space.size(),
                  "window does not fit the image") ||
      !in.require(are_within(fold.window, 1) && are_within(fold.strides, 1) &&
                      are_within(fold.dilations, 1) && are_within(fold.pads, 0),
                  "window is out of range"))
    return;
  Index taps = 1;
  Index windows = 1;
  for (Index axis = 0; axis < fold.axes(); ++axis) {
    const bool is_known = !is_symbolic(space[axis]);
    if (!in.require(!is_known || are_within({space[axis]}, 0), "image is too large")) return;
    taps = multiply_dimensions(taps, fold.window[axis]);
    windows = multiply_dimensions(windows, is_known ? fold.count(axis, space[axis]) : unknown);
  }
  const bool may_overflow = is_symbolic(taps) || (is_static(space) && is_symbolic(windows));
  if (in.require(!may_overflow && may_equal(x[2], windows) &&
                     (is_symbolic(x[1]) || x[1] % taps == 0),
                 "columns do not fit the image"))
    in.result(in[0].dtype, concatenated({x[0], is_symbolic(x[1]) ? unknown : x[1] / taps}, space));
}

inline Vec<Var> expand_col2im(Span<Var> operands, Attributes attributes) {
  const auto fold = attributes.as<ops::Col2Im>();
  return {scatter_columns(operands[0], operands[1], Geometry(fold, fold.window))};
}

inline constexpr Op col2im_op = defined_as(ops::onnx_col2im, infer_col2im, expand_col2im);

inline Results import_col2im(Site& site) {
  const Var x = with_rank(site.wide_input(), 3, "the input");
  const Var block = with_rank(as_int64(site.input(2)), 1, "'block_shape'");
  const Index axes = fixed_extent(block, 0, "the length of 'block_shape'");
  if (axes < 1 || axes > max_rank) fail("'block_shape' cannot have ", axes, " elements");
  const Var space = reshape(site.input(1), IntSpan{axes});
  Geometry geometry(site, traced_or_unknown(site.graph[block.id()]));
  geometry.computed_kernel = block;
  if (!block->has_integers()) return site.narrowed(scatter_columns(x, space, geometry));
  return site.narrowed(
      site.graph.add(col2im_op, {x, space}, ops::Col2Im{geometry.window(), geometry.kernel}));
}

inline constexpr std::string_view conv_attributes =
    "auto_pad dilations group kernel_shape pads strides";

inline constexpr Entry convolution_entries[] = {
    {"Col2Im", 18, "dilations pads strides", import_col2im},
    {"Conv", 1, conv_attributes, import_conv},
    {"ConvTranspose", 1,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     import_conv_transpose},
};

} // namespace tenon::inline TENON_ABI::detail::importer
