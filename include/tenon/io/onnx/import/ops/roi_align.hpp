// RoiAlign. A kernel runs it; its expansion defines it, and gives its derivative.
#pragma once

#include <tenon/io/onnx/import/ops/interpolation.hpp>
#include <tenon/ops/imported.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The points that each region averages along one axis, on axes [region, bin, point].
struct RegionPoints {
  Var position;
  Var is_read;     ///< false for points outside the image
  Var is_repeated; ///< regions with fewer points than others repeat their last
  Var count;
};

inline RegionPoints region_points(const ops::RoiAlign& align, Var x, Var regions, Index axis) {
  Graph& graph = x.graph();
  const DType real = regions.dtype();
  const Index bins = axis == 0 ? align.height : align.width;
  const auto corner = [&](Index column) {
    return along(pick(regions, column, 1), 0, 3) * align.scale - (align.is_centred ? 0.5 : 0.0);
  };
  const Var start = corner(1 - axis);
  const Var length = corner(3 - axis) - start;
  const Var bin = (align.is_centred ? length : max(length, 1)) / bins;
  const Var count = align.points > 0 ? graph.scalar(real, align.points) : max(ceil(bin), 0);
  const Var point = cast(range(as_int64(max(amax(count), 1))), real);
  const Var bin_start = start + cast(along(range(graph.integers({bins})), 1, 3), real) * bin;
  const Var position = bin_start + (min(point, count - 1) + 0.5) * bin / max(count, 1);
  const Var extent = cast(extent_of(x, 2 + axis), real);
  const Var is_near = clip(position, -1, extent) == position;
  return {clip(position, 0, extent - 1), is_near & (count > 0), point >= count, count};
}

inline Vec<Var> expand_roi_align(Span<Var> operands, Attributes attributes) {
  const auto align = attributes.as<ops::RoiAlign>();
  const Var x = operands[0];
  Vec<Vec<Tap>> all_taps;
  for (Index axis = 0; axis < 2; ++axis) {
    const RegionPoints points = region_points(align, x, operands[1], axis);
    Var share = cast(points.is_read, x.dtype());
    if (align.averages) share = where(points.is_repeated, 0, share / max(points.count, 1));
    // The axes become [region, row, column, point down, point across].
    const Ints others{2 - axis, 4 - axis};
    all_taps.push_back({});
    for (const Tap& tap : taps_around(points.position, {}))
      all_taps.back().push_back({unsqueeze(at_border(tap, extent_of(x, 2 + axis)).index, others),
                                 unsqueeze(tap.weight * share, others)});
  }
  // Picking from the samples' numbers refuses an index that is out of range.
  const Var samples = along(gather(range(extent_of(x, 0)), operands[2]), 0, 5);
  const Var values = interpolate(x, samples, all_taps, align.averages ? ops::add : ops::max);
  return {move_axis(align.averages ? sum(values, {3, 4}) : amax(values, {3, 4}), -1, 1)};
}

inline constexpr Index most_region_points = Index{1} << 16;

inline void infer_roi_align(Inference& in) {
  const auto align = in.attributes.as<ops::RoiAlign>();
  if (require_floating(in) && require_same_dtype(in, 2) &&
      in.require(!is_half_type(in[0].dtype) && in[0].rank() == 4, "needs a batch of images") &&
      in.require(in[2].dtype == DType::i64 && in[2].rank() == 1, "needs a list of int64") &&
      in.require(may_equal(in[1].shape, {in[2].shape[0], 4}), "needs a box for each index") &&
      in.require(are_within({align.height, align.width}, 1), "bins are out of range") &&
      in.require(align.points >= 0 && align.points <= most_region_points,
                 "sampling ratio is out of range"))
    in.result(in[0].dtype, {in[1].shape[0], in[0].shape[1], align.height, align.width});
}

inline constexpr Op roi_align_op =
    defined_as(ops::onnx_roi_align, infer_roi_align, expand_roi_align);

inline Results import_roi_align(Site& site) {
  const Var x = at_least_single(with_rank(site.input(), 4, "the input"));
  const Var regions = cast(with_rank(site.input(1), 2, "'rois'"), x.dtype());
  const Var samples = with_rank(as_int64(site.input(2)), 1, "'batch_indices'");
  const ops::RoiAlign align{.height = site.positive("output_height", 1),
                            .width = site.positive("output_width", 1),
                            .points = greater_of<Index>(site.integer("sampling_ratio", 0), 0),
                            .scale = site.real("spatial_scale", 1),
                            .is_centred =
                                site.opset >= 16 &&
                                site.choice("coordinate_transformation_mode",
                                            {"half_pixel", "output_half_pixel"}) == "half_pixel",
                            .averages = site.choice("mode", {"avg", "max"}) == "avg"};
  return site.narrowed(site.graph.add(roi_align_op, {x, regions, samples}, align));
}

} // namespace tenon::inline TENON_ABI::detail::importer
