// Adds windows up where they overlap.
//
// Layout: see `OverlapAddSpec`. Loops: image and channel, line of windows, line of taps, and then
// window and tap in whichever order lets vectors run.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/sampling/spec.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T>
TENON_INLINE void add_run(const T* from, Index from_step, T* to, Index to_step, Index count) {
  constexpr Index lanes = simd::lanes<T>;
  Index i = 0;
  if (from_step == 1 && to_step == 1)
    for (; i + lanes <= count; i += lanes)
      simd::store(to + i, simd::load(to + i) + simd::load(from + i));
#pragma GCC unroll 4
  for (; i < count; ++i) to[i * to_step] += from[i * from_step];
}

template <class T> TENON_KERNEL void overlap_add_line(const SlidingAxis& axis, const T* x, T* y) {
  if (axis.weight_step == 1 && axis.dilation == 1 && axis.size >= simd::lanes<T>) {
    for (Index i = 0; i < axis.input; ++i) {
      const IndexRange taps = axis.taps_within(i, 0, axis.output);
      if (taps.size() > 0)
        add_run(x + i * axis.in_step + taps.first, 1, y + (axis.start(i) + taps.first), 1,
                taps.size());
    }
    return;
  }
  constexpr Index block = 256; // windows, which stay in the cache while their taps are gone through
  for (Index first = 0; first < axis.input; first += block) {
    // Seen from one tap, the windows are the taps of a window.
    const SlidingAxis windows{.size = lesser(block, axis.input - first),
                              .stride = axis.dilation,
                              .dilation = axis.stride,
                              .pad = -axis.start(first)};
    for (Index tap = 0; tap < axis.size; ++tap) {
      const IndexRange inside = windows.taps_within(tap, 0, axis.output);
      if (inside.size() > 0)
        add_run(x + (first + inside.first) * axis.in_step + tap * axis.weight_step, axis.in_step,
                y + (windows.start(tap) + inside.first * axis.stride), axis.stride, inside.size());
    }
  }
}

/// Calls `body(offset in the windows, position in the output)` for each tap that lands inside.
template <class Body>
TENON_INLINE void for_each_landing(const SlidingAxis& axis, const Body& body) {
  for (Index i = 0; i < axis.input; ++i) {
    const IndexRange taps = axis.taps_within(i, 0, axis.output);
    for (Index tap = taps.first; tap < taps.last; ++tap)
      body(i * axis.in_step + tap * axis.weight_step, axis.start(i) + tap * axis.dilation);
  }
}

template <class T>
void overlap_add(const OverlapAddSpec& spec, const T* x, T* y, const Workers& workers) {
  keep_stores();
  const SlidingWindow& window = spec.window;
  const Index size = window.outputs();
  run_ranges(workers, spec.batch * spec.channels, size, [&](Index begin, Index end) {
    keep_stores();
    for (Index plane = begin; plane < end; ++plane) {
      const T* const windows =
          x + plane / spec.channels * spec.batch_step + plane % spec.channels * spec.channel_step;
      T* const image = y + plane * size;
      std::memset(image, 0, sizeof(T) * static_cast<std::size_t>(size));
      for_each_landing(window.depth, [&](Index slice, Index z) TENON_INLINE_LAMBDA {
        for_each_landing(window.height, [&](Index line, Index row) TENON_INLINE_LAMBDA {
          overlap_add_line(window.width, windows + slice + line,
                           image + (z * window.height.output + row) * window.width.output);
        });
      });
    }
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void overlap_add(const OverlapAddSpec&, const float*, float*, const Workers&);
extern template void overlap_add(const OverlapAddSpec&, const double*, double*, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
