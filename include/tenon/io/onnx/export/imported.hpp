// The composites that the importer defines, in standard ONNX.
#pragma once

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/io/onnx/import/ops/recurrent.hpp>
#include <tenon/io/onnx/import/ops/resize_passes.hpp>
#include <tenon/io/onnx/import/ops/sampling.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline Names write_roi_align(const NodeExport& e) {
  const auto align = e.node.attributes.as<ops::RoiAlign>();
  return e.with({text_field("coordinate_transformation_mode",
                            align.is_centred ? "half_pixel" : "output_half_pixel"),
                 text_field("mode", align.averages ? "avg" : "max"),
                 int_field("output_height", align.height), int_field("output_width", align.width),
                 int_field("sampling_ratio", align.points),
                 float_field("spatial_scale", align.scale)});
}

inline Names write_grid_sample(const NodeExport& e) {
  const auto sample = e.node.attributes.as<ops::GridSample>();
  return e.with({int_field("align_corners", sample.aligns_corners ? 1 : 0),
                 text_field("padding_mode", sample.repeats_border ? "border" : "zeros")});
}

inline constexpr Export imported_exports[] = {
    {&importer::roi_align_op, "RoiAlign", 0, write_roi_align},
    {&importer::grid_sample_op, "GridSample", 0, write_grid_sample},
    {&importer::col2im_op, {}, 0},
    {&importer::recurrent_variant_op, {}, 0},
    {&importer::resize_op, {}, 0},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
