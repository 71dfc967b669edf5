// The gradient of max pooling: each window's share goes to its first largest element, or a NaN.
#pragma once

#include <tenon/kernels/pool.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Calls `body(offset, number)` for each element of a window, numbering them from zero.
template <class T, class Body>
TENON_INLINE void for_each_pooled(PoolSpan depth, PoolSpan height, PoolSpan width,
                                  const Body& body) {
  simd::Batch<T> number = simd::broadcast(T{0});
  for (Index z = 0; z < depth.taps; ++z) {
    for (Index y = 0; y < height.taps; ++y) {
      const Index line =
          depth.offset + z * depth.step + height.offset + y * height.step + width.offset;
      for (Index x = 0; x < width.taps; ++x, number += simd::broadcast(T{1}))
        body(line + x * width.step, number);
    }
  }
}

/// For `count` channels of one window.
template <class T>
TENON_INLINE void route_gradient(const T* input, PoolSpan depth, PoolSpan height, PoolSpan width,
                                 const T* gradient, T* result, Index count) {
  using Batch = simd::Batch<T>;
  const Batch zero = simd::broadcast(T{0});
  Batch largest = simd::broadcast(-std::numeric_limits<T>::infinity());
  Batch winner = zero;
  for_each_pooled<T>(depth, height, width, [&](Index offset, Batch number) TENON_INLINE_LAMBDA {
    const Batch value = simd::load_up_to(input + offset, count);
    winner = xsimd::select(value > largest, number, winner);
    winner = xsimd::select(value == value, winner, number); // NOLINT(misc-redundant-expression)
    largest = apply<Function::max>(largest, value);
  });
  const Batch share = simd::load_up_to(gradient, count);
  for_each_pooled<T>(depth, height, width, [&](Index offset, Batch number) TENON_INLINE_LAMBDA {
    T* const total = result + offset;
    simd::store_up_to(total,
                      simd::load_up_to(total, count) + xsimd::select(number == winner, share, zero),
                      count);
  });
}

template <class T, class Holder>
void max_pool_gradient_image(Holder holder, const T* input, const T* gradient, T* result,
                             IndexRange channels) {
  constexpr Index lanes = simd::lanes<T>;
  const PoolSpec& spec = holder.value;
  const auto& [depth, height, width] = spec.window;
  for (Index pixel = 0; pixel < depth.input * height.input * width.input; ++pixel)
    for (Index channel = channels.first; channel < channels.last; channel += lanes)
      simd::store_up_to(result + pixel * spec.channels + channel, simd::broadcast(T{0}),
                        lesser(lanes, channels.last - channel));
  for (Index z = 0; z < depth.output; ++z) {
    for (Index y = 0; y < height.output; ++y) {
      const PoolSpan slices = pool_span(spec, depth, 0, z);
      const PoolSpan lines = pool_span(spec, height, 1, y);
      for (Index x = 0; x < width.output; ++x) {
        const PoolSpan pixels = pool_span(spec, width, 2, x);
        const T* const shares =
            gradient + z * depth.out_step + y * height.out_step + x * width.out_step;
        for (Index channel = channels.first; channel < channels.last; channel += lanes)
          route_gradient(input + channel, slices, lines, pixels, shares + channel, result + channel,
                         lesser(lanes, channels.last - channel));
      }
    }
  }
}

/// The spec is the pooling's own, with the gradient's steps for the output's. The input and the
/// result are dense.
template <class T, class Holder>
void max_pool_gradient(Holder holder, const T* input, const T* gradient, T* result,
                       const Workers& workers) {
  const PoolSpec& spec = holder.value;
  const Index vectors = ceil_div(spec.channels, simd::lanes<T>);
  const Index total = spec.batch * vectors;
  const Index tasks =
      threads_worth(4 * total * spec.window.outputs() * spec.window.taps(), workers.threads());
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    for_each_item(even_part(total, tasks, task), vectors, [&](Index image, IndexRange own) {
      max_pool_gradient_image(
          holder, input + image * spec.in_batch_step, gradient + image * spec.out_batch_step,
          result + image * spec.in_batch_step,
          {own.first * simd::lanes<T>, lesser(own.last * simd::lanes<T>, spec.channels)});
    });
  });
}

} // namespace tenon::inline TENON_ISA::detail
