// The gradient of max pooling: each window's share goes to its first largest element, or a NaN.
//
// Layout: NHWC. Loops: image, slice, line, pixel, vector of channels, and the window twice: to find
// the largest, and to write.
#pragma once

#include <tenon/kernels/pool/pool.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// One window, in an input and a result that have the same steps. With a `Side`, it is a square
/// that lies wholly inside the image, and its loops are unrolled.
template <class T, int Side> struct PooledWindow {
  using Batch = simd::Batch<T>;

  PoolSpan depth;
  PoolSpan height;
  PoolSpan width;

  /// Calls `body(offset, number)` for each element, numbering them from zero.
  template <class Body> TENON_INLINE void each(const Body& body) const {
    const Index corner = depth.offset + height.offset + width.offset;
    if constexpr (Side != 0) {
      TENON_UNROLLED
      for (int i = 0; i < Side * Side; ++i)
        body(corner + i / Side * height.step + i % Side * width.step,
             simd::broadcast(static_cast<T>(i)));
    } else {
      Batch number = simd::broadcast(T{0});
      for (Index z = 0; z < depth.taps; ++z)
        for (Index y = 0; y < height.taps; ++y)
          for (Index x = 0; x < width.taps; ++x, number += simd::broadcast(T{1}))
            body(corner + z * depth.step + y * height.step + x * width.step, number);
    }
  }

  /// For `count` channels. Unless it `adds` to the result, it replaces that.
  TENON_INLINE void route(const T* input, const T* gradient, T* result, Index count,
                          bool adds) const {
    const Batch zero = simd::broadcast(T{0});
    Batch largest = simd::broadcast(-std::numeric_limits<T>::infinity());
    Batch winner = zero;
    each([&](Index offset, Batch number) TENON_INLINE_LAMBDA {
      const Batch value = simd::load_up_to(input + offset, count);
      winner = simd::select(value > largest, number, winner);
      winner = simd::select(value == value, winner, number); // NOLINT(misc-redundant-expression)
      largest = apply<Function::max>(largest, value);
    });
    const Batch share = simd::load_up_to(gradient, count);
    each([&](Index offset, Batch number) TENON_INLINE_LAMBDA {
      Batch total = simd::select(number == winner, share, zero);
      if (adds) total += simd::load_up_to(result + offset, count);
      simd::store_up_to(result + offset, total, count);
    });
  }
};

/// Whether each input lies in exactly one window.
constexpr bool is_tiled_by_windows(const SlidingWindow& window) {
  const auto is_tiled = [](const SlidingAxis& axis) {
    return axis.size == axis.stride && axis.dilation == 1 && axis.pad == 0 &&
           axis.output * axis.stride >= axis.input;
  };
  return is_tiled(window.depth) && is_tiled(window.height) && is_tiled(window.width);
}

/// Routes the gradient of `columns`, whose windows are whole squares, for whole vectors of
/// channels.
template <class T, int Side, bool Adds>
TENON_KERNEL void route_squares(PooledWindow<T, Side> square, SlidingAxis width, IndexRange columns,
                                const T* input, const T* gradient, T* result, IndexRange channels) {
  const Index line = square.depth.offset + square.height.offset;
  square.depth.offset = square.height.offset = 0;
  square.width = {.step = width.dilation * width.in_step};
  for (Index x = columns.first; x < columns.last; ++x) {
    const Index corner = line + width.start(x) * width.in_step;
    for (Index channel = channels.first; channel < channels.last; channel += simd::lanes<T>)
      square.route(input + corner + channel, gradient + x * width.out_step + channel,
                   result + corner + channel, simd::lanes<T>, Adds);
  }
}

/// Routes the gradient of one line of outputs. `line` lacks only its span along the width.
template <class T, int Side>
void route_line(const PoolSpec& spec, PooledWindow<T, Side> line, const T* input, const T* gradient,
                T* result, IndexRange channels) {
  keep_stores();
  constexpr Index lanes = simd::lanes<T>;
  const SlidingAxis& width = spec.window.width;
  const bool adds = !is_tiled_by_windows(spec.window);
  const IndexRange squares = whole_squares(width, line.depth, line.height, Side);
  const IndexRange whole{channels.first, channels.first + channels.size() / lanes * lanes};
  (adds ? route_squares<T, Side, true> : route_squares<T, Side, false>)(line, width, squares, input,
                                                                        gradient, result, whole);
  for (Index x = 0; x < width.output; ++x) {
    const Index first = x >= squares.first && x < squares.last ? whole.last : channels.first;
    for (Index channel = first; channel < channels.last; channel += lanes)
      PooledWindow<T, 0>{line.depth, line.height, pool_span(spec, width, 2, x)}.route(
          input + channel, gradient + x * width.out_step + channel, result + channel,
          lesser(lanes, channels.last - channel), adds);
  }
}

template <class T>
void max_pool_gradient_image(const PoolSpec& spec, const T* input, const T* gradient, T* result,
                             IndexRange channels) {
  keep_stores();
  const auto& [depth, height, width] = spec.window;
  if (!is_tiled_by_windows(spec.window))
    for (Index pixel = 0; pixel < depth.input * height.input * width.input; ++pixel)
      zero_run(result + pixel * spec.channels + channels.first, channels.size());
  for (Index z = 0; z < depth.output; ++z) {
    for (Index y = 0; y < height.output; ++y) {
      const PoolSpan slices = pool_span(spec, depth, 0, z);
      const PoolSpan lines = pool_span(spec, height, 1, y);
      const T* const shares = gradient + z * depth.out_step + y * height.out_step;
      if (width.size == 2)
        route_line<T, 2>(spec, {slices, lines, {}}, input, shares, result, channels);
      else route_line<T, 3>(spec, {slices, lines, {}}, input, shares, result, channels);
    }
  }
}

/// The spec is the pooling's own, with the gradient's steps for the output's. The input and the
/// result are dense.
template <class T, class Holder>
void max_pool_gradient(Holder holder, const T* input, const T* gradient, T* result,
                       const Workers& workers) {
  keep_stores();
  const PoolSpec& spec = holder.value;
  const Index vectors = ceil_div(spec.channels, simd::lanes<T>);
  const Index total = spec.batch * vectors;
  constexpr Index steps_per_tap = 4; // twice the pooling: it finds the largest, then writes
  const Index tasks = threads_worth(
      steps_per_tap * total * spec.window.outputs() * spec.window.taps(), workers.threads());
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    keep_stores();
    for_each_item(even_part(total, tasks, task), vectors, [&](Index image, IndexRange own) {
      max_pool_gradient_image(
          spec, input + image * spec.in_batch_step, gradient + image * spec.out_batch_step,
          result + image * spec.in_batch_step,
          {own.first * simd::lanes<T>, lesser(own.last * simd::lanes<T>, spec.channels)});
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
