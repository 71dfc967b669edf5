// The gradient of a depthwise convolution with respect to its weights.
#pragma once

#include <tenon/kernels/conv_stage.hpp>

namespace tenon::inline TENON_ISA::detail {

/// The side of the square of taps that are summed together, sharing the loads of the gradient.
inline constexpr int gradient_taps = 3;

/// One line of the output's gradient, for one vector of channels and one square of taps.
template <class T> struct DepthwiseGradientJob {
  const T* lines[gradient_taps]; ///< of the input, one for each row of taps
  const T* gradient;
  T* result;       ///< at the square's first tap
  IndexRange taps; ///< along the width
  Index rows;      ///< of the square that count
  Index count;     ///< of lanes
};

template <class T>
TENON_INLINE void add_depthwise_gradient(const SlidingAxis& width, Index channels,
                                         const DepthwiseGradientJob<T>& job) {
  simd::Batch<T> sums[gradient_taps][gradient_taps];
  TENON_UNROLLED
  for (int i = 0; i < gradient_taps * gradient_taps; ++i)
    sums[i / gradient_taps][i % gradient_taps] = simd::broadcast(T{0});
  for (Index x = 0; x < width.output; ++x) {
    const simd::Batch<T> gradient = simd::load_up_to(job.gradient + x * width.out_step, job.count);
    TENON_UNROLLED
    for (int tap = 0; tap < gradient_taps; ++tap) {
      const Index column = width.start(x) + (job.taps.first + tap) * width.dilation;
      if (static_cast<std::uint64_t>(column) >= static_cast<std::uint64_t>(width.input)) continue;
      TENON_UNROLLED
      for (int row = 0; row < gradient_taps; ++row)
        sums[row][tap] = simd::fma(
            gradient, simd::load_up_to(job.lines[row] + column * width.in_step, job.count),
            sums[row][tap]);
    }
  }
  TENON_UNROLLED
  for (int i = 0; i < gradient_taps * gradient_taps; ++i) {
    const int row = i / gradient_taps;
    const int tap = i % gradient_taps;
    if (row >= job.rows || tap >= job.taps.size()) continue;
    T* const total = job.result + (row * width.size + tap) * channels;
    simd::store_up_to(total, simd::load_up_to(total, job.count) + sums[row][tap], job.count);
  }
}

/// `operands` point at one slice of the input, at line `y` of the gradient, and at that slice's
/// taps.
template <class T>
void add_depthwise_gradient_line(const ConvSpec& spec, const ProductOperands<T>& operands, Index y,
                                 IndexRange channels) {
  const SlidingAxis height = spec.window.height;
  const SlidingAxis width = spec.window.width;
  const IndexRange rows = height.taps_inside(y);
  for (Index channel = channels.first; channel < channels.last; channel += simd::lanes<T>) {
    for (Index row = rows.first; row < rows.last; row += gradient_taps) {
      for (Index tap = 0; tap < width.size; tap += gradient_taps) {
        DepthwiseGradientJob<T> job{{},
                                    operands.b + channel,
                                    operands.out + (row * width.size + tap) * spec.groups + channel,
                                    {tap, lesser<Index>(tap + gradient_taps, width.size)},
                                    rows.last - row,
                                    lesser<Index>(simd::lanes<T>, channels.last - channel)};
        // Rows past the last repeat it, and their sums are dropped.
        TENON_UNROLLED
        for (int i = 0; i < gradient_taps; ++i)
          job.lines[i] =
              operands.a + channel +
              (height.start(y) + lesser(row + i, rows.last - 1) * height.dilation) * height.in_step;
        add_depthwise_gradient(width, spec.groups, job);
      }
    }
  }
}

/// `operands` are the input, the output's gradient, and the result: [taps, channels].
template <class T>
void depthwise_filter_gradient(const ConvSpec& spec, const ProductOperands<T>& operands,
                               const Workers& workers) {
  const SlidingAxis& depth = spec.window.depth;
  const SlidingAxis& height = spec.window.height;
  const Index slice_size = height.size * spec.window.width.size * spec.groups;
  zero_run(operands.out, depth.size * slice_size);
  const Index vectors = ceil_div(spec.groups, simd::lanes<T>);
  const Index tasks =
      lesser(vectors, threads_worth(spec.steps() / simd::lanes<T>, workers.threads()));
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    const IndexRange own = even_part(vectors, tasks, task);
    const IndexRange channels{own.first * simd::lanes<T>,
                              lesser(own.last * simd::lanes<T>, spec.groups)};
    for (Index item = 0; item < spec.batch * depth.output; ++item) {
      const Index image = item / depth.output;
      const Index z = item % depth.output;
      const IndexRange slices = depth.taps_inside(z);
      for (Index slice = slices.first; slice < slices.last; ++slice)
        for (Index y = 0; y < height.output; ++y)
          add_depthwise_gradient_line<T>(
              spec,
              {operands.a + image * spec.in_batch_step +
                   (depth.start(z) + slice * depth.dilation) * depth.in_step,
               operands.b + image * spec.out_batch_step + z * depth.out_step + y * height.out_step,
               operands.out + slice * slice_size},
              y, channels);
    }
  });
}

} // namespace tenon::inline TENON_ISA::detail
