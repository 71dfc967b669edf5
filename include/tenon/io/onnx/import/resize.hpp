// Resize and Upsample, one axis at a time.
#pragma once

#include <tenon/io/onnx/import/interpolation.hpp>
#include <tenon/io/onnx/import/sources.hpp>

namespace tenon::inline TENON_ISA::detail::importer {

struct ResizeOptions {
  std::string_view mode;
  std::string_view transform = "asymmetric";
  std::string_view rounding = "legacy"; ///< down when enlarging, and up when shrinking
  Filter filter = {};
  bool antialias = false;
  bool excludes_outside = false;
  double extrapolation = 0;

  bool crops() const { return transform == "tf_crop_and_resize"; }
};

/// Each `Var` is a list of one element.
struct ResizedAxis {
  Index axis = 0;
  Var length;
  Var scale;
  Var crop_start = {};
  Var crop_end = {};
};

/// Where in the input each element of the output lies.
inline Var source_positions(const ResizeOptions& options, const ResizedAxis& to, Var extent) {
  const DType real = to.scale.dtype();
  const Var at = cast(range(to.length), real);
  const Var before = cast(extent, real);
  const Var after = cast(to.length, real);
  const Var gaps = max(after - 1, 1);
  if (options.transform == "asymmetric") return at / to.scale;
  if (options.transform == "align_corners") return at * (before - 1) / gaps;
  if (options.transform == "tf_half_pixel_for_nn") return (at + 0.5) / to.scale;
  if (options.crops()) {
    const Var start = to.crop_start * (before - 1);
    const Var span = (to.crop_end - to.crop_start) * (before - 1);
    return start + where(after > 1, at * span / gaps, span / 2);
  }
  const Var centred = (at + 0.5) / to.scale - 0.5;
  if (options.transform == "pytorch_half_pixel") return where(after > 1, centred, 0);
  if (options.transform == "half_pixel") return centred;
  return centred + before / 2 * (1 - after / (to.scale * before));
}

inline Var nearest_whole(std::string_view rounding, Var position, Var scale) {
  if (rounding == "floor") return floor(position);
  if (rounding == "ceil") return ceil(position);
  if (rounding == "round_prefer_floor") return ceil(position - 0.5);
  if (rounding == "round_prefer_ceil") return floor(position + 0.5);
  return where(scale < 1, ceil(position), floor(position));
}

inline Var resample(const ResizeOptions& options, Var x, Index axis, Var position) {
  const Var extent = extent_of(x, axis);
  Vec<Tap> taps = taps_around(position, options.filter);
  Var total_weight;
  for (Tap& tap : taps) {
    tap = options.excludes_outside ? zero_outside(tap, extent) : at_border(tap, extent);
    total_weight = total_weight.has_value() ? total_weight + tap.weight : tap.weight;
  }
  Var result;
  for (const Tap& tap : taps) {
    const Var weight = options.excludes_outside ? tap.weight / total_weight : tap.weight;
    const Var read = gather(x, tap.index, axis);
    const Var term = read * along(weight, axis, x.rank());
    result = result.has_value() ? result + term : term;
  }
  return result;
}

/// When shrinking, the filter widens to any number of taps, so they are laid out in a matrix.
inline Var resample_smoothly(const ResizeOptions& options, Var x, const ResizedAxis& to,
                             Var position) {
  const Var extent = extent_of(x, to.axis);
  const Var squeezing = min(to.scale, 1);
  const Var radius = as_int64(ceil(options.filter.radius() / squeezing));
  const Var index = as_index(floor(position)) + along(range(radius * 2) + (1 - radius), 0, 2);
  Tap taps{index, options.filter((cast(index, x.dtype()) - position) * squeezing)};
  taps = options.excludes_outside ? zero_outside(taps, extent) : at_border(taps, extent);
  const Var weights = taps.weight / sum(taps.weight, {0}, Reduced::keep);
  const Var blank = zeros(x.dtype(), joined(x.graph(), {extent, to.length}));
  const Var matrix = scatter_elements(blank, taps.index, weights, 0, Combine::add);
  return move_axis(matmul(move_axis(x, to.axis, -1), matrix), -1, to.axis);
}

inline Var resize_axis(const ResizeOptions& options, Var x, const ResizedAxis& to) {
  const Var extent = extent_of(x, to.axis);
  const Var position = source_positions(options, to, extent);
  if (options.mode == "nearest") {
    const Var index = as_index(nearest_whole(options.rounding, position, to.scale));
    return gather(x, clip(index, 0, extent - 1), to.axis);
  }
  if (options.antialias) return resample_smoothly(options, x, to, position);
  return resample(options, x, to.axis, position);
}

inline Var resize(const ResizeOptions& options, Var given, Span<ResizedAxis> axes) {
  const Var x = options.mode == "nearest" ? given : widened(given);
  Var y = x;
  // Later axes go first, since it is cheaper to repeat whole rows than single elements.
  for (Index i = axes.size() - 1; i >= 0; --i) {
    const Var scale = folded(axes[i].scale);
    const bool is_kept = scale->is(ops::literal) && scale->element<double>(0) == 1;
    if (!is_kept || options.crops() || options.transform == "tf_half_pixel_for_nn")
      y = resize_axis(options, y, axes[i]);
  }
  for (Index i = 0; options.crops() && i < axes.size(); ++i) {
    const Var extent = extent_of(x, axes[i].axis);
    const Var position = source_positions(options, axes[i], extent);
    const Var is_inside = clip(position, 0, cast(extent - 1, position.dtype())) == position;
    y = where(along(is_inside, axes[i].axis, y.rank()), y,
              y.graph().scalar(y.dtype(), options.extrapolation));
  }
  return cast(y.dtype() != given.dtype() && !is_floating(given.dtype()) ? round(y) : y,
              given.dtype());
}

inline DType position_type(Var x) { return x.dtype() == DType::f64 ? DType::f64 : DType::f32; }

inline Vec<ResizedAxis> axes_by_scales(Site& site, IntSpan axes, Var scales) {
  const Var x = site.input();
  scales = reshape(scales, IntSpan{axes.size()});
  scales = site.checked(scales, ~amin(scales > 0), "a scale is not positive");
  Vec<ResizedAxis> resized;
  for (Index i = 0; i < axes.size(); ++i) {
    const Var scale = folded(element_of(scales, i));
    const Var length = as_int64(cast(extent_of(x, axes[i]), scale.dtype()) * scale);
    resized.push_back({axes[i], length, cast(scale, position_type(x))});
  }
  return resized;
}

inline Vec<ResizedAxis> axes_by_sizes(Var x, IntSpan axes, Var sizes, std::string_view policy) {
  Graph& graph = x.graph();
  const DType real = position_type(x);
  const Var extents = cast(gather(shape_of(x), graph.integers(axes)), real);
  sizes = reshape(sizes, IntSpan{axes.size()});
  Var scales = cast(sizes, real) / extents;
  if (policy != "stretch") {
    scales = expand(policy == "not_larger" ? amin(scales) : amax(scales), IntSpan{axes.size()});
    sizes = as_int64(floor(scales * extents + 0.5));
  }
  Vec<ResizedAxis> resized;
  for (Index i = 0; i < axes.size(); ++i) {
    const Var length = element_of(sizes, i);
    const bool is_kept = length->is_traced && must_equal(length->traced[0], x.extent(axes[i]));
    resized.push_back(
        {axes[i], length,
         is_kept && policy == "stretch" ? graph.scalar(real, 1) : element_of(scales, i)});
  }
  return resized;
}

/// Resize in opset 10 means the same.
inline Results import_upsample(Site& site) {
  const Var x = site.input();
  const Var scales =
      site.opset < 9 ? make_literal(site.graph,
                                    constant_value(site.attribute("scales", AttributeKind::floats)))
                     : site.sizing_input(1);
  return resize({.mode = site.choice("mode", {"nearest", "linear", "bilinear"})}, x,
                axes_by_scales(site, iota(0, x.rank()), scales));
}

inline ResizeOptions resize_options(Site& site) {
  const std::string_view mode = site.choice("mode", {"nearest", "linear", "cubic"});
  return {.mode = mode,
          .transform = site.choice("coordinate_transformation_mode",
                                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                    "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                    "tf_crop_and_resize"}),
          .rounding = site.choice("nearest_mode",
                                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          .filter = {mode == "cubic", site.real("cubic_coeff_a", -0.75F)},
          .antialias = site.flag("antialias"),
          .excludes_outside = site.flag("exclude_outside"),
          .extrapolation = site.real("extrapolation_value", 0)};
}

inline Results import_resize(Site& site) {
  if (site.opset < 11) return import_upsample(site);
  const Var x = site.input();
  const ResizeOptions options = resize_options(site);
  Ints axes = site.integers("axes", iota(0, x.rank()));
  check_axes("resize", x, axes, x.rank());
  const std::string_view policy =
      site.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  // An empty tensor stands for an omitted one.
  const auto is_given = [&](Index i) { return site.has(i) && site.sizing_input(i)->size() != 0; };
  if (is_given(2) == is_given(3)) fail("exactly one of 'scales' and 'sizes' must be given");
  Vec<ResizedAxis> resized = is_given(2) ? axes_by_scales(site, axes, site.sizing_input(2))
                                         : axes_by_sizes(x, axes, site.input(3), policy);
  if (!is_given(1) && options.crops()) fail("'roi' is missing");
  for (Index i = 0; options.crops() && i < axes.size(); ++i) {
    const Var region =
        reshape(cast(site.sizing_input(1), position_type(x)), IntSpan{2 * axes.size()});
    resized[i].crop_start = element_of(region, i);
    resized[i].crop_end = element_of(region, axes.size() + i);
  }
  return resize(options, x, resized);
}

inline constexpr Entry resize_entries[] = {
    {"Resize", 10,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     import_resize},
    {"Upsample", 7, "mode scales", import_upsample},
};

} // namespace tenon::inline TENON_ISA::detail::importer
