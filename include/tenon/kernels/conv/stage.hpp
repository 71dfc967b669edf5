// Copies the input under a strip of outputs to scratch memory, with its padding written out, so
// that the tiles need never test for a border.
//
// Layout: the copy is dense, and NHWC or NCHW as the input is. Loops: channel if NCHW, slice, line,
// pixel.
#pragma once

#include <tenon/kernels/conv/direct_spec.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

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
  const Index channels = is_nchw(spec) ? spec.groups * spec.in_channels : 1;
  const Index left = width.start(strip.columns.first);
  const IndexRange span{left, left + width.reach(strip.columns.size())};
  const Index lines = staged_lines(height, strip.lines.size());
  const bool apart = stages_windows_apart(height, strip.lines.size());
  const Index length = span.size() * steps.x;
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index slice = 0; slice < depth.size; ++slice) {
      const Index z = depth.start(strip.z) + slice * depth.dilation;
      for (Index line = 0; line < lines; ++line, staged += length) {
        const Index y =
            height.start(strip.lines.first) +
            (apart ? line / height.size * height.stride + line % height.size * height.dilation
                   : line);
        if (z < 0 || z >= depth.input || y < 0 || y >= height.input) zero_run(staged, length);
        else
          stage_line(image + channel * spec.in_channel_step + z * depth.in_step +
                         y * height.in_step,
                     width, span, steps.x, staged);
      }
    }
  }
}

/// The first input of a strip: in the image itself or, if there is padding, in `staged`.
template <class T>
TENON_INLINE const T* strip_source(const ConvSpec& spec, const T* image, const ConvStrip& strip,
                                   const ImageSteps& steps, T* staged) {
  const auto& [depth, height, width] = spec.window;
  if (!spec.window.is_padded())
    return image + depth.start(strip.z) * depth.in_step +
           height.start(strip.lines.first) * height.in_step +
           width.start(strip.columns.first) * width.in_step;
  stage_strip(spec, image, strip, steps, staged);
  return staged;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
