// Resize and Upsample, one axis at a time.
#pragma once

#include <tenon/io/onnx/import/ops/resize_passes.hpp>
#include <tenon/io/onnx/import/ops/sources.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// When shrinking, the filter widens to any number of taps.
inline Tap smoothing_taps(const ResizeRule& options, Var position, Var scale) {
  const Var squeezing = where(scale > 0, min(scale, 1), 1);
  const Var radius = as_int64(ceil(options.filter.radius() / squeezing));
  const Var index = as_index(floor(position)) + along(range(radius * 2) + (1 - radius), 0, 2);
  // Rounding must not leave a tap on the filter's very edge with a trace of weight.
  constexpr double trace = 1e-9;
  const Var weight = options.filter((cast(index, DType::f64) - position) * squeezing);
  return {index, where(abs(weight) < trace, 0, weight)};
}

/// What to read along one axis of x. For the nearest element there are no weights.
inline Tap taps_along(const ResizeRule& options, Var x, const ResizedAxis& to) {
  const Var extent = extent_of(x, to.axis);
  const Var position = source_positions(options, to, extent);
  if (options.mode == "nearest")
    return {clamped_index(nearest_whole(options.rounding, position, to.scale.value()), extent), {}};
  const Tap taps =
      normalized(options,
                 options.antialias ? smoothing_taps(options, position, to.scale.value())
                                   : plain_taps(options, position),
                 position, extent);
  return {taps.index, cast(taps.weight, x.dtype())};
}

inline Var resize(const ResizeRule& options, Var given, Span<ResizedAxis> axes) {
  const Var x = options.mode == "nearest" ? given : interpolable(given);
  Vec<ResizePass> passes;
  for (const ResizedAxis& to : axes) {
    const Var scale = folded(to.scale.value());
    const bool is_known = scale->is(ops::literal);
    const double factor = is_known ? scale->element<double>(0) : 0;
    if (factor != 1 || options.crops() || options.transform == "tf_half_pixel_for_nn")
      passes.push_back({to.axis, taps_along(options, x, to),
                        !is_known    ? Resizing::unknown
                        : factor < 1 ? Resizing::shrinks
                                     : Resizing::grows});
  }
  Var y = resample(x, passes);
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

inline Vec<ResizedAxis> axes_by_scales(Site& site, IntSpan axes, Var scales) {
  const Var x = site.input();
  scales = reshape(scales, IntSpan{axes.size()});
  scales = site.checked(scales, ~(amin(scales) > 0), "a scale is not positive");
  Vec<ResizedAxis> resized;
  for (Index i = 0; i < axes.size(); ++i) {
    const Var scale = folded(element_of(scales, i));
    const Var length = as_int64(cast(extent_of(x, axes[i]), scale.dtype()) * scale);
    resized.push_back(
        {axes[i], length, {cast(scale, DType::f64), site.graph.scalar(DType::f64, 1)}, true});
  }
  return resized;
}

inline Vec<ResizedAxis> axes_by_sizes(Var x, IntSpan axes, Var sizes, std::string_view policy) {
  Graph& graph = x.graph();
  sizes = reshape(sizes, IntSpan{axes.size()});
  const Var extents = cast(gather(shape_of(x), graph.integers(axes)), DType::f64);
  Scale scales{cast(sizes, DType::f64), extents};
  if (policy != "stretch") {
    const Var chosen =
        expand(policy == "not_larger" ? argmin(scales.value()) : argmax(scales.value()),
               IntSpan{axes.size()});
    scales = {gather(scales.over, chosen), gather(scales.under, chosen)};
    sizes = as_int64(floor(extents * scales.over / scales.under + 0.5));
  }
  const Var one = graph.scalar(DType::f64, 1);
  Vec<ResizedAxis> resized;
  for (Index i = 0; i < axes.size(); ++i) {
    const Var length = element_of(sizes, i);
    const bool is_kept = length->is_traced && must_equal(length->traced[0], x.extent(axes[i]));
    resized.push_back({axes[i], length,
                       is_kept && policy == "stretch"
                           ? Scale{one, one}
                           : Scale{element_of(scales.over, i), element_of(scales.under, i)}});
  }
  return resized;
}

inline Var upsampling_scales(Site& site) {
  if (site.opset >= 9) return site.sizing_input(1);
  if (site.opset >= 7)
    return make_literal(site.graph,
                        constant_value(site.attribute("scales", AttributeKind::floats)));
  const auto scale = [&](std::string_view name) {
    return site.attribute(name, AttributeKind::f).f;
  };
  return make_literal(site.graph,
                      Array::of<float>({4}, {1, 1, scale("height_scale"), scale("width_scale")}));
}

/// Resize in opset 10 means the same.
inline Results import_upsample(Site& site) {
  const Var x = site.input();
  const Var scales = upsampling_scales(site);
  return resize({.mode = site.choice("mode", {"nearest", "linear", "bilinear"})}, x,
                axes_by_scales(site, iota(0, x.rank()), scales));
}

inline ResizeRule resize_options(Site& site) {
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
  const ResizeRule options = resize_options(site);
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
    const Var region = reshape(cast(site.sizing_input(1), DType::f64), IntSpan{2 * axes.size()});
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
    {"Upsample", 1, "height_scale mode scales width_scale", import_upsample},
};

} // namespace tenon::inline TENON_ABI::detail::importer
