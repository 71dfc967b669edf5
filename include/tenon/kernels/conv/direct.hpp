// Convolution as a product: its rows are output pixels, and its depth runs over taps and channels.
//
// Layout: the input is NHWC or NCHW, and the output NHWC. The packed weights are
// [group][panel][tap][input channel][column].
//
// Loops, outermost first: image and slice, strip of lines (staged if it is padded), group, part of
// the depth, block of pixels, panel, register tile, tap, input channel.
#pragma once

#include <tenon/kernels/conv/pack.hpp>
#include <tenon/kernels/conv/routines.hpp>
#include <tenon/kernels/conv/stage.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Each group's weights are a packed matrix whose rows go through the channels, tap after tap.
template <class T> void pack_direct_weights(const ConvSpec& spec, const T* weights, T* packed) {
  for_each_weight_panel(spec, weights, [&](const T* from, Index columns) {
    const Index matrix = spec.in_channels * round_up(columns, simd::lanes<T>);
    for_each_channel_part(spec, [&](IndexRange channels) {
      pack_taps(spec, from, columns, channels, packed, matrix);
    });
    packed += spec.window.taps() * matrix;
  });
}

/// Lists the runs of a window at `offsets`. Taps that lie end to end along the width make one run.
constexpr DepthRuns list_runs(const ConvSpec& spec, const ImageSteps& steps, Index* offsets) {
  const SlidingAxis& width = spec.window.width;
  const Index tap_step = width.dilation * steps.x;
  const Index step = spec.in_channels == 1 ? tap_step : steps.channel;
  const Index joined = tap_step == spec.in_channels * step ? width.size : 1;
  return {joined * spec.in_channels, step, list_taps(spec.window, steps, offsets, joined), offsets};
}

TENON_INLINE RowGrid pixel_grid(const ConvSpec& spec, const ConvStrip& strip,
                                const ImageSteps& steps) {
  const auto& [depth, height, width] = spec.window;
  const RowOffsets along{width.stride * steps.x, width.out_step, width.residual_step};
  const RowOffsets down{steps.output_line, height.out_step, height.residual_step};
  if (strip.columns.size() == 1) return RowGrid::line(strip.lines.size(), down);
  return {strip.lines.size() * strip.columns.size(), strip.columns.size(), along, down};
}

/// Does the sum in parts no deeper than `limit`: several runs at once, or pieces of one. It may
/// itself be a part.
template <class T> void multiply_in_parts(BlockProduct<T> product, Index limit) {
  keep_stores();
  const DepthRuns all = product.runs;
  if (all.count * all.depth <= limit) return multiply_block(product);
  const T* const a = product.operands.a;
  const Index first_row = product.access.first_row;
  const bool starts = product.starts;
  const bool ends = product.ends;
  const Index piece = even_block(all.depth, limit);
  const Index runs = even_block(all.count, greater_of<Index>(limit / all.depth, 1));
  for (Index run = 0; run < all.count; run += runs) {
    for (Index first = 0; first < all.depth; first += piece) {
      product.runs = {lesser(piece, all.depth - first), all.step, lesser(runs, all.count - run),
                      all.offsets + run};
      product.operands.a = a + first * all.step;
      product.access.first_row = first_row + run * all.depth + first;
      product.starts = starts && product.access.first_row == first_row;
      product.ends = ends && run + runs >= all.count && first + piece >= all.depth;
      multiply_block(product);
    }
  }
}

/// Multiplies a box of outputs by only the taps that its windows have inside the input. Each
/// stretch of those that follow each other among the weights is one part of the sum.
template <class T>
void multiply_taps_inside(const ConvSpec& spec, const ConvStrip& box, BlockProduct<T> product,
                          Index* offsets) {
  keep_stores();
  const auto& [depth, height, width] = spec.window;
  const IndexRange slices = depth.taps_inside(box.z);
  const IndexRange lines = height.taps_inside(box.lines.first);
  const IndexRange columns = width.taps_inside(box.columns.first);
  Index left = slices.size() * lines.size() * columns.size();
  offsets[0] = 0;
  product.runs = {0, spec.in_channel_step, 1, offsets};
  if (left == 0) return multiply_block(product); // only the epilogue
  const auto place = [](const SlidingAxis& axis, Index output, Index tap) {
    return (axis.start(output) + tap * axis.dilation) * axis.in_step;
  };
  product.runs = {spec.in_channels, spec.in_channel_step, 0, offsets};
  for (Index z = slices.first; z < slices.last; ++z) {
    for (Index y = lines.first; y < lines.last; ++y) {
      if (product.runs.count == 0)
        product.access.first_row =
            ((z * height.size + y) * width.size + columns.first) * spec.in_channels;
      for (Index x = columns.first; x < columns.last; ++x, --left)
        offsets[product.runs.count++] = place(depth, box.z, z) + place(height, box.lines.first, y) +
                                        place(width, box.columns.first, x);
      if (columns.size() == width.size && y + 1 < lines.last) continue;
      product.ends = left == 0;
      multiply_in_parts(product, spec.block_depth);
      product.starts = false;
      product.runs.count = 0;
    }
  }
}

/// Computes one strip for `panels`, which are counted through all the groups. If padding is
/// skipped, it is a box whose windows all meet the same padding.
template <class T>
void convolve_strip(const ConvSpec& spec, const TileRoutines<T>& routines,
                    const ProductOperands<T>& operands, Index image, const ConvStrip& strip,
                    IndexRange panels, std::byte* scratch) {
  keep_stores();
  const ImageSteps steps = source_steps(spec, strip.lines.size(), strip.columns.size());
  ProductOperands<T> here =
      at_pixel(spec, operands, image, strip.z, strip.lines.first, strip.columns.first);
  if (!spec.skips_padding)
    here.a = strip_source(spec, here.a, strip, steps,
                          reinterpret_cast<T*>(scratch + run_table_bytes(spec)));
  auto* const offsets = reinterpret_cast<Index*>(scratch);
  const DepthRuns runs = list_runs(spec, steps, offsets);
  for_each_item(panels, spec.panels.count(), [&](Index group, IndexRange own) {
    const Index first = own.first * spec.panels.width();
    const Index columns = lesser(own.last * spec.panels.width(), spec.out_channels) - first;
    const BlockProduct<T> product{.operands = at_channel(spec, here, steps.channel, group, first),
                                  .rows = pixel_grid(spec, strip, steps),
                                  .runs = runs,
                                  .panels = {columns, spec.panels.lanes, spec.panels.vectors},
                                  .access = {.depth = spec.depth()},
                                  .block_rows = spec.block_rows,
                                  .bounds = ClampBounds<T>::of(spec.epilogue),
                                  .routines = routines};
    if (spec.skips_padding) multiply_taps_inside(spec, strip, product, offsets);
    else multiply_in_parts(product, spec.block_depth);
  });
}

/// Calls `body(box)` for the boxes of a strip, or with the whole of it if padding is not skipped.
template <class Body>
TENON_INLINE void for_each_box(const ConvSpec& spec, const ConvStrip& strip, const Body& body) {
  const auto next = [&](const SlidingAxis& axis, Index first, Index last) {
    return spec.skips_padding ? outputs_alike(axis, first, last) : IndexRange{first, last};
  };
  ConvStrip box = strip;
  for (Index y = strip.lines.first; y < strip.lines.last; y = box.lines.last) {
    box.lines = next(spec.window.height, y, strip.lines.last);
    for (Index x = strip.columns.first; x < strip.columns.last; x = box.columns.last) {
      box.columns = next(spec.window.width, x, strip.columns.last);
      body(box);
    }
  }
}

template <class T>
void convolve_direct(const ConvSpec& described, const ConvRoutines<T>& routines,
                     const ProductOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const ConvSpec spec = with_joined_axes(described);
  const Index slices = spec.window.depth.output;
  const Index extent = strip_extent(spec);
  const ProductWork work{spec.batch * slices, extent, spec.groups * spec.panels.count(),
                         is_one_line(spec) ? 1 : spec.window.width.output, spec.panels.width()};
  const ProductShares shares = share_product(work, threads_worth(spec.steps(), workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    keep_stores();
    for_each_item(shares.rows_of(task), extent, [&](Index item, IndexRange range) {
      keep_stores();
      const Index size = even_block(range.size(), spec.strip);
      for (Index first = range.first; first < range.last && !workers.is_cancelled(); first += size)
        for_each_box(spec,
                     strip_over(spec, item % slices, {first, lesser(first + size, range.last)}),
                     [&](const ConvStrip& box) {
                       convolve_strip(spec, routines.tiles, operands, item / slices, box,
                                      shares.panels_of(task), scratch);
                     });
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
