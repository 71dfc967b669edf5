// Copies the input under a strip of outputs to scratch memory, with its padding written out, so
// that the tiles need never test for a border.
#pragma once

#include <tenon/kernels/conv_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Elements between neighbours in an image.
struct ImageSteps {
  Index channel = 0;
  Index x = 0;
  Index y = 0;
  Index z = 0;
  Index size = 0; ///< of the whole, if staged
};

/// A box of outputs in one slice of one image.
struct ConvStrip {
  Index z = 0;
  IndexRange lines;
  IndexRange columns;
};

constexpr bool is_planar(const ConvSpec& spec) {
  return spec.in_channel_step != 1 || spec.groups * spec.in_channels == 1;
}

/// Where the tiles find the input of `lines` by `columns` outputs. Staging keeps the input's order,
/// so it copies whole runs.
constexpr ImageSteps source_steps(const ConvSpec& spec, Index lines, Index columns) {
  const auto& [depth, height, width] = spec.window;
  if (!spec.window.is_padded())
    return {spec.in_channel_step, width.in_step, height.in_step, depth.in_step * depth.dilation};
  const Index channels = spec.groups * spec.in_channels;
  const Index x = is_planar(spec) ? 1 : channels;
  const Index y = x * width.reach(columns);
  const Index z = y * height.reach(lines);
  if (!is_planar(spec)) return {1, x, y, z, z * depth.size};
  const Index plane = z * depth.size;
  return {channels == 1 ? 1 : plane, x, y, z, plane * channels};
}

template <class T> TENON_INLINE void zero_run(T* to, Index count) {
  for (; count > 0; count -= simd::lanes<T>, to += simd::lanes<T>) {
    if (count <= simd::lanes<T>) return simd::store_up_to(to, simd::broadcast(T{0}), count);
    simd::store(to, simd::broadcast(T{0}));
  }
}

template <class T> TENON_INLINE void copy_run(const T* from, T* to, Index count) {
  Index done = 0;
  for (; done + simd::lanes<T> <= count; done += simd::lanes<T>)
    simd::store(to + done, simd::load(from + done));
  if (done < count)
    simd::store_first(to + done, simd::load_first(from + done, count - done), count - done);
}

/// Stages the pixels `span` of the line at `from`, each of `pixel` contiguous elements.
template <class T>
TENON_INLINE void stage_line(const T* from, const SlidingAxis& width, IndexRange span, Index pixel,
                             T* to) {
  const Index before = clamped<Index>(-span.first, 0, span.size());
  const Index inside = clamped(width.input - span.first, before, span.size()) - before;
  zero_run(to, before * pixel);
  zero_run(to + (before + inside) * pixel, (span.size() - before - inside) * pixel);
  if (inside == 0) return;
  from += (span.first + before) * width.in_step;
  to += before * pixel;
  if (width.in_step == pixel) return copy_run(from, to, inside * pixel);
  for (Index x = 0; x < inside; ++x) copy_run(from + x * width.in_step, to + x * pixel, pixel);
}

template <class T>
TENON_INLINE void stage_strip(const ConvSpec& spec, const T* image, const ConvStrip& strip,
                              const ImageSteps& steps, T* staged) {
  const auto& [depth, height, width] = spec.window;
  const Index planes = is_planar(spec) ? spec.groups * spec.in_channels : 1;
  const Index left = width.start(strip.columns.first);
  const IndexRange span{left, left + width.reach(strip.columns.size())};
  const Index lines = height.reach(strip.lines.size());
  for (Index plane = 0; plane < planes; ++plane) {
    for (Index slice = 0; slice < depth.size; ++slice) {
      const Index z = depth.start(strip.z) + slice * depth.dilation;
      for (Index line = 0; line < lines; ++line) {
        const Index y = height.start(strip.lines.first) + line;
        T* const to = staged + plane * steps.channel + slice * steps.z + line * steps.y;
        if (z < 0 || z >= depth.input || y < 0 || y >= height.input) zero_run(to, steps.y);
        else
          stage_line(image + plane * spec.in_channel_step + z * depth.in_step + y * height.in_step,
                     width, span, steps.x, to);
      }
    }
  }
}

} // namespace tenon::inline TENON_ISA::detail
