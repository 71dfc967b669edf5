// The gradient of a convolution with respect to its weights: a product whose rows are taps and
// input channels, and whose depth runs over the pixels.
#pragma once

#include <tenon/kernels/conv_direct.hpp>
#include <tenon/kernels/depthwise_gradient.hpp>

namespace tenon::inline TENON_ISA::detail {

/// `conv` describes the forward convolution, with the steps of its output's gradient in place of
/// the output's. The result is dense: [taps, input channels of a group, all output channels].
struct FilterGradientSpec {
  ConvSpec conv;

  // The rest is filled in by `tuned`.
  DType type = DType::f32;
  PanelLayout panels{};
  Epilogue epilogue{}; ///< none
  Index strip = 0;
  // Scratch holds the offsets of the taps, then those of a strip's lines, and then these.
  Index staged_at = 0;
  Index packed_at = 0;
  Index scratch_bytes = 0;
};

constexpr FilterGradientSpec tuned(FilterGradientSpec spec, DType type) {
  spec.conv = with_joined_axes(spec.conv);
  ConvSpec& conv = spec.conv;
  spec.type = type;
  spec.panels = conv.panels = choose_panels(conv.out_channels, type);
  if (conv.is_depthwise()) return spec;
  const Index bytes = size_of(type);
  const Index line = is_one_line(conv) ? 1 : conv.window.width.output;
  const Index pixel_bytes =
      greater_of(spec.panels.padded_columns(), conv.groups * conv.in_channels) * bytes;
  const Index pixels = clamped<Index>(l2_bytes / 4 / greater_of<Index>(pixel_bytes, 1), 64,
                                      max_block_depth(spec.panels, type));
  spec.strip =
      even_block(strip_extent(conv), greater_of<Index>(pixels / greater_of<Index>(line, 1), 1));
  const ConvStrip strip = strip_over(conv, 0, {0, spec.strip});
  const Index staged = source_steps(conv, strip.lines.size(), strip.columns.size()).size;
  spec.staged_at =
      run_table_bytes(conv) + round_up(strip.lines.size() * Index{sizeof(Index)}, cache_line_bytes);
  spec.packed_at = spec.staged_at + round_up(staged * bytes, cache_line_bytes);
  spec.scratch_bytes =
      spec.packed_at +
      round_up(spec.strip * line * spec.panels.padded_columns() * bytes, cache_line_bytes);
  return spec;
}

/// One thread's rows and panels of the result, which it sums over every strip.
template <class T> struct FilterGradientShare {
  const FilterGradientSpec& spec;
  const TileRoutines<T>& routines;
  ProductOperands<T> operands; ///< the input, the output's gradient and the result
  IndexRange rows;
  IndexRange panels; ///< counted through all the groups
  std::byte* scratch;

  void add_strip(Index image, const ConvStrip& strip, bool is_first) const {
    const ConvSpec& conv = spec.conv;
    const ImageSteps steps = source_steps(conv, strip.lines.size(), strip.columns.size());
    const T* const source = strip_source(conv, operands.a + image * conv.in_batch_step, strip,
                                         steps, reinterpret_cast<T*>(scratch + spec.staged_at));
    const DepthRuns taps = list_runs(conv, steps, reinterpret_cast<Index*>(scratch));
    auto* const lines = reinterpret_cast<Index*>(scratch + run_table_bytes(conv));
    for (Index line = 0; line < strip.lines.size(); ++line) lines[line] = line * steps.output_line;

    for_each_item(panels, spec.panels.count(), [&](Index group, IndexRange own) {
      const Index first = own.first * spec.panels.width();
      const Index columns = lesser(own.last * spec.panels.width(), conv.out_channels) - first;
      const Index channel = group * conv.out_channels + first;
      multiply({.operands = {source + group * conv.in_channels * steps.channel,
                             pack_gradient(image, strip, {channel, channel + columns}),
                             operands.out + channel},
                .rows = {},
                .runs = {strip.columns.size(), conv.window.width.stride * steps.x,
                         strip.lines.size(), lines},
                .panels = {columns, spec.panels.lanes, spec.panels.vectors},
                .access = {.depth = strip.lines.size() * strip.columns.size()},
                .starts = is_first,
                .bounds = {},
                .routines = routines},
               taps);
    });
  }

private:
  const T* pack_gradient(Index image, const ConvStrip& strip, IndexRange channels) const {
    const auto& [depth, height, width] = spec.conv.window;
    const Index length = strip.columns.size();
    const T* const corner = operands.b + image * spec.conv.out_batch_step +
                            strip.z * depth.out_step + strip.lines.first * height.out_step +
                            strip.columns.first * width.out_step + channels.first;
    T* const packed = reinterpret_cast<T*>(scratch + spec.packed_at);
    for (Index line = 0; line < strip.lines.size(); ++line)
      pack_panels<T>({corner + line * height.out_step, length, channels.size(), width.out_step, 1},
                     spec.panels.width(), packed, strip.lines.size() * length, line * length);
    return packed;
  }

  void multiply(const BlockProduct<T>& product, const DepthRuns& taps) const {
    const Index out_row = spec.conv.groups * spec.conv.out_channels;
    const Index block = 8 * spec.panels.tile_rows();
    for (Index first = rows.first; first < rows.last; first += block) {
      const auto offsets_of = [&](Index i) {
        const Index row = first + i;
        return RowOffsets{taps.offsets[row / taps.depth] + row % taps.depth * taps.step,
                          row * out_row, 0};
      };
      multiply_rows(product, RowTable(lesser(block, rows.last - first), offsets_of));
    }
  }
};

template <class T>
void dense_filter_gradient(const FilterGradientSpec& spec, const TileRoutines<T>& routines,
                           const ProductOperands<T>& operands, const Workers& workers) {
  const ConvSpec& conv = spec.conv;
  const Index slices = conv.window.depth.output;
  const Index extent = strip_extent(conv);
  const ProductShares shares =
      share_product({1, conv.depth(), conv.groups * spec.panels.count(), 1, spec.panels.width()},
                    threads_worth(conv.steps(), workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    const FilterGradientShare<T> share{
        spec, routines, operands, shares.rows_of(task), shares.panels_of(task), scratch};
    for (Index item = 0; item < conv.batch * slices; ++item)
      for (Index first = 0; first < extent; first += spec.strip)
        share.add_strip(
            item / slices,
            strip_over(conv, item % slices, {first, lesser(first + spec.strip, extent)}),
            item == 0 && first == 0);
  });
}

template <class T, class Holder>
void filter_gradient(Holder holder, const T* input, const T* out_gradient, T* result,
                     const Workers& workers) {
  const ConvSpec& conv = holder.value.conv;
  const ProductOperands<T> operands{input, out_gradient, result};
  if (conv.is_empty() || conv.in_channels == 0)
    zero_run(result, conv.depth() * conv.groups * conv.out_channels);
  else if (conv.is_depthwise()) depthwise_filter_gradient(conv, operands, workers);
  else dense_filter_gradient(holder.value, tile_routines_of<T>(holder), operands, workers);
}

} // namespace tenon::inline TENON_ISA::detail
