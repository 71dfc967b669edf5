// What every way to a convolution's weight gradient does: it sums over strips of outputs, with
// vectors along the output channels, and turns the sums round into the weights' own order.
//
// Layout: the sums are [input channel and tap][output channel], and the result is their transpose.
// Loops: vector of columns, vector of rows, and a square that is transposed in registers.
#pragma once

#include <tenon/kernels/conv/gradient_spec.hpp>
#include <tenon/kernels/conv/routines.hpp>
#include <tenon/kernels/conv/stage.hpp>
#include <tenon/kernels/gemm/pack_panels.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Calls `body(image, strip, whether it is the first)` for all the outputs.
template <class Body>
void for_each_gradient_strip(const FilterGradientSpec& spec, const Body& body) {
  keep_stores();
  const Index slices = spec.conv.window.depth.output;
  const Index extent = strip_extent(spec.conv);
  for (Index item = 0; item < spec.conv.batch * slices; ++item)
    for (Index first = 0; first < extent; first += spec.strip)
      body(item / slices,
           strip_over(spec.conv, item % slices, {first, lesser(first + spec.strip, extent)}),
           item == 0 && first == 0);
}

template <class T>
TENON_INLINE const T* strip_gradient(const ConvSpec& conv, const T* gradient, Index image,
                                     const ConvStrip& strip) {
  const auto& [depth, height, width] = conv.window;
  return gradient + image * conv.out_batch_step + strip.z * depth.out_step +
         strip.lines.first * height.out_step + strip.columns.first * width.out_step;
}

/// The input that the strip after `strip` adds, if that is one piece. The forward pass wrote it
/// long ago, so it is in no core's own cache.
template <class T>
Lookahead input_after(const ConvSpec& conv, const T* image, const ConvStrip& strip) {
  const bool is_line = is_one_line(conv);
  const SlidingAxis& axis = is_line ? conv.window.width : conv.window.height;
  const IndexRange done = is_line ? strip.columns : strip.lines;
  const Index pixel = conv.groups * conv.in_channels;
  const bool is_dense = conv.in_channel_step == 1 && conv.window.depth.input == 1 &&
                        axis.in_step == pixel * (is_line ? 1 : conv.window.width.input);
  if (!is_dense || done.last == axis.output) return {};
  const Index first = axis.inputs_of(done).last;
  const Index count = lesser(done.size() * axis.stride, axis.input - first);
  return {simd::address_of(image + first * axis.in_step), count * axis.in_step * Index{sizeof(T)}};
}

/// At most a vector's worth of rows and of columns.
template <class T>
TENON_INLINE void add_transposed_square(const StridedMatrix<T>& sums, T* to, Index to_stride,
                                        bool starts) {
  constexpr int lanes = simd::lanes<T>;
  simd::Batch<T> square[lanes];
  TENON_UNROLLED
  for (int i = 0; i < lanes; ++i)
    square[i] = simd::load(sums.data + lesser<Index>(i, sums.rows - 1) * sums.row_stride);
  simd::transpose<T>(square);
  TENON_UNROLLED
  for (int i = 0; i < lanes; ++i, to += to_stride) {
    if (i == sums.columns) return;
    // The rows are too many, and their pieces too short, for the processor to follow.
    simd::prefetch_to_l1(simd::address_of(to) + 2 * cache_line_bytes);
    if (!starts) square[i] += simd::load_up_to(to, sums.rows);
    simd::store_up_to(to, square[i], sums.rows);
  }
}

/// Adds each column of `sums`, whose rows are padded to whole vectors, to a row of `to`; or if it
/// `starts` the total, stores it there.
template <class T>
TENON_KERNEL void add_transposed(StridedMatrix<T> sums, T* to, Index to_stride, bool starts) {
  constexpr Index lanes = simd::lanes<T>;
  for (Index column = 0; column < sums.columns; column += lanes, to += lanes * to_stride) {
    for (Index row = 0; row < sums.rows; row += lanes) {
      const StridedMatrix<T> part = sums.part(row, column, lanes, lanes);
      if (part.rows == lanes && part.columns == lanes)
        add_transposed_square<T>({part.data, lanes, lanes, part.row_stride}, to + row, to_stride,
                                 starts);
      else add_transposed_square(part, to + row, to_stride, starts);
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
