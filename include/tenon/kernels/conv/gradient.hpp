// The gradient of a convolution with respect to its weights. Done directly, it is a product whose
// rows are input channels and taps, and whose depth runs over the pixels.
//
// Layout: the input is NHWC or NCHW, the output's gradient NHWC, and the result [output
// channel][input channel][tap]. Loops: image, strip, group, block of rows, panel, register tile,
// pixel.
#pragma once

#include <tenon/kernels/conv/depthwise/gradient.hpp>
#include <tenon/kernels/conv/winograd/gradient.hpp>
#include <tenon/kernels/conv/winograd/gradient_guard.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// One thread's rows and panels of the result, which it sums over every strip.
template <class T> struct FilterGradientShare {
  const FilterGradientSpec& spec;
  const TileRoutines<T>& routines;
  ProductOperands<T> operands; ///< the input, the output's gradient and the result
  IndexRange rows;
  IndexRange panels; ///< counted through all the groups
  std::byte* scratch;

  void add_strip(Index image, const ConvStrip& strip, bool is_first) const {
    keep_stores();
    const ConvSpec& conv = spec.conv;
    const ImageSteps steps = source_steps(conv, strip.lines.size(), strip.columns.size());
    const T* const source = strip_source(conv, operands.a + image * conv.in_batch_step, strip,
                                         steps, reinterpret_cast<T*>(scratch + spec.input_at));
    list_taps(conv.window, steps, reinterpret_cast<Index*>(scratch));
    auto* const lines = reinterpret_cast<Index*>(scratch + spec.lines_at);
    for (Index line = 0; line < strip.lines.size(); ++line) lines[line] = line * steps.output_line;

    Lookahead ahead = input_after(conv, operands.a + image * conv.in_batch_step, strip);
    // Each panel of each block of rows fetches its part.
    ahead.bytes /= panels.size() * ceil_div(rows.size(), filter_block_rows);
    for_each_item(panels, spec.panels.count(), [&](Index group, IndexRange own) {
      keep_stores();
      const Index first = own.first * spec.panels.width();
      const Index columns = lesser(own.last * spec.panels.width(), conv.out_channels) - first;
      const Index output = group * conv.out_channels + first;
      BlockProduct<T> product{
          .operands = {source + group * conv.in_channels * steps.channel,
                       strip_gradient(conv, operands.b + output, image, strip),
                       operands.out + output * (spec.outputs_last ? 1 : conv.depth())},
          .rows = {},
          .runs = {strip.columns.size(), conv.window.width.stride * steps.x, strip.lines.size(),
                   lines},
          .panels = {columns, spec.panels.lanes, spec.panels.vectors},
          .access = {.row_stride = conv.window.width.out_step},
          .starts = is_first,
          .bounds = {},
          .routines = routines};
      if (spec.packs_gradient) pack_gradient(product);
      for (Index row = rows.first; row < rows.last; row += filter_block_rows)
        multiply(product, {row, lesser(row + filter_block_rows, rows.last)}, steps.channel, ahead);
    });
  }

private:
  void pack_gradient(BlockProduct<T>& product) const {
    keep_stores();
    const auto& [depth, height, width] = spec.conv.window;
    const Index length = product.runs.depth;
    T* const packed = reinterpret_cast<T*>(scratch + spec.gradient_at);
    product.access = {.depth = product.runs.count * length};
    for (Index line = 0; line < product.runs.count; ++line)
      pack_panels<T>({product.operands.b + line * height.out_step, length, product.panels.columns,
                      width.out_step, 1},
                     spec.panels.width(), packed, product.access.depth, line * length);
    product.operands.b = packed;
  }

  /// Lists the rows of one tap together, so that a tile reads neighbouring channels of one pixel.
  RowTable rows_by_tap(IndexRange block, Index channel_step, Index out_row) const {
    keep_stores();
    const auto* const offsets = reinterpret_cast<const Index*>(scratch);
    const Index taps = spec.conv.window.taps();
    RowOffsets listed[filter_block_rows];
    RowOffsets* next = listed;
    for (Index first = block.first; first < lesser(block.first + taps, block.last); ++first) {
      Index input = first / taps * channel_step + offsets[first % taps];
      for (Index row = first; row < block.last; row += taps, input += channel_step)
        *next++ = {input, (row - block.first) * out_row, 0};
    }
    return {block.size(), [&](Index i) { return listed[i]; }};
  }

  void multiply(const BlockProduct<T>& product, IndexRange block, Index channel_step,
                Lookahead& ahead) const {
    keep_stores();
    const ConvSpec& conv = spec.conv;
    const Index width = spec.panels.width();
    const Index out_row = spec.outputs_last ? conv.groups * conv.out_channels : width;
    const RowTable table = rows_by_tap(block, channel_step, out_row);
    BlockProduct<T> part = product;
    const auto fetching = [&](Index panel_count) {
      const Lookahead own{ahead.start, panel_count * ahead.bytes};
      ahead.start += static_cast<std::uintptr_t>(own.bytes);
      return own;
    };
    if (spec.outputs_last) {
      part.operands.out += block.first * out_row;
      return multiply_rows(part, table, fetching(part.panels.count()));
    }
    part.starts = true;
    part.operands.out = reinterpret_cast<T*>(scratch + spec.sums_at);
    for (Index column = 0; column < product.panels.columns; column += width) {
      part.operands.b = product.operands.b + column * (spec.packs_gradient ? part.access.depth : 1);
      part.panels.columns = lesser(width, product.panels.columns - column);
      multiply_rows(part, table, fetching(1));
      add_transposed<T>({part.operands.out, block.size(), part.panels.columns, width, 1},
                        product.operands.out + column * conv.depth() + block.first, conv.depth(),
                        product.starts);
    }
  }
};

template <class T>
void direct_filter_gradient(const FilterGradientSpec& spec, const TileRoutines<T>& routines,
                            const ProductOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const ConvSpec& conv = spec.conv;
  const ProductShares shares =
      share_product({1, conv.depth(), conv.groups * spec.panels.count(), 1, spec.panels.width()},
                    threads_worth(conv.steps(), workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    const FilterGradientShare<T> share{
        spec, routines, operands, shares.rows_of(task), shares.panels_of(task), scratch};
    for_each_gradient_strip(spec, [&](Index image, const ConvStrip& strip, bool is_first) {
      if (!workers.is_cancelled()) share.add_strip(image, strip, is_first);
    });
  });
}

template <class T>
void guarded_filter_gradient(const FilterGradientSpec& spec, const TileRoutines<T>& routines,
                             const ProductOperands<T>& operands, const Workers& workers) {
  const GradientGuard<T> guard(spec, operands, workers.scratch);
  if (guard.accepts_operands()) {
    winograd_filter_gradient(spec, routines, operands, workers);
    if (guard.mend(workers)) return;
  }
  direct_filter_gradient(as_direct(spec), routines, operands, workers);
}

template <class T, class Holder>
void filter_gradient(Holder holder, const T* input, const T* out_gradient, T* result,
                     const Workers& workers) {
  keep_stores();
  const FilterGradientSpec& spec = holder.value;
  const ProductOperands<T> operands{input, out_gradient, result};
  if (spec.conv.is_empty() || spec.conv.in_channels == 0)
    return zero_run(result, spec.conv.depth() * spec.conv.groups * spec.conv.out_channels);
  using enum ConvMethod;
  with_choice<&FilterGradientSpec::method, direct, depthwise, winograd>(
      holder, [&]<ConvMethod Method>() {
        if constexpr (Method == depthwise) depthwise_filter_gradient(spec, operands, workers);
        else if constexpr (Method == winograd)
          guarded_filter_gradient(spec, tile_routines_of<T>(holder), operands, workers);
        else direct_filter_gradient(spec, tile_routines_of<T>(holder), operands, workers);
      });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
