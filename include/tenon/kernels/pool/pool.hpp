// Max and average pooling, with vectors along the channels.
//
// Layout: NHWC. Loops: image, slice, line, pixel, up to four vectors of channels, and the window.
#pragma once

#include <limits>

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/spec.hpp>
#include <tenon/kernels/pool/spec.hpp>
#include <tenon/simd/functions.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// One output's window along one axis.
struct PoolSpan {
  Index offset = 0; ///< of the first input
  Index taps = 0;
  Index step = 0;
  Index divisor = 0;
};

/// `number` is the axis's place in `pad_after`.
TENON_INLINE PoolSpan pool_span(const PoolSpec& spec, const SlidingAxis& axis, int number,
                                Index position) {
  const Index step = axis.dilation * axis.in_step;
  if (!axis.is_padded()) return {axis.start(position) * axis.in_step, axis.size, step, axis.size};
  const IndexRange inside = axis.taps_inside(position);
  const IndexRange counted =
      spec.counts_padding
          ? axis.taps_within(position, -axis.pad, axis.input + spec.pad_after[number])
          : inside;
  return {axis.start(position) * axis.in_step + inside.first * step, inside.size(), step,
          counted.size()};
}

/// Pools `Vectors` vectors of channels of one pixel; the last holds `count` lanes.
template <class T, bool IsMax, int Vectors>
TENON_INLINE void pool_vectors(const T* input, PoolSpan depth, PoolSpan height, PoolSpan width,
                               T divisor, T* out, Index count) {
  constexpr Index lanes = simd::lanes<T>;

  simd::Batch<T> results[Vectors];
  unroll<Vectors>([&](auto i) TENON_INLINE_LAMBDA {
    results[i] = simd::broadcast(IsMax ? -std::numeric_limits<T>::infinity() : T{0});
  });
  for (Index z = 0; z < depth.taps; ++z) {
#pragma GCC unroll 2
    for (Index y = 0; y < height.taps; ++y) {
      const Index line = depth.offset + z * depth.step + height.offset + y * height.step;
      for (Index x = 0; x < width.taps; ++x) {
        const T* const pixel = input + (line + width.offset + x * width.step);
        unroll<Vectors>([&](auto i) TENON_INLINE_LAMBDA {
          results[i] = apply<IsMax ? Function::max : Function::add>(
              results[i], simd::load_up_to(pixel + i * lanes, count));
        });
      }
    }
  }
  unroll<Vectors>([&](auto i) TENON_INLINE_LAMBDA {
    simd::store_up_to(out + i * lanes, IsMax ? results[i] : results[i] / divisor, count);
  });
}

/// The outputs of a line whose windows are `side` by `side` and wholly inside the image.
TENON_INLINE IndexRange whole_squares(const SlidingAxis& width, PoolSpan depth, PoolSpan height,
                                      Index side) {
  if (depth.taps != 1 || height.taps != side || width.size != side) return {};
  const Index first = lesser(ceil_div(greater_of<Index>(width.pad, 0), width.stride), width.output);
  const Index room = width.input + width.pad - width.reach(1);
  return {first, room < 0 ? first : clamped(room / width.stride + 1, first, width.output)};
}

/// The maxima of such windows, for channels that fill their vectors. `input` points at the first
/// line.
template <class T, int Side>
TENON_KERNEL void max_of_squares(const T* input, Index line_step, SlidingAxis width,
                                 IndexRange columns, Index channels, T* out) {
  const Index step = width.dilation * width.in_step;
  for (Index x = columns.first; x < columns.last; ++x) {
    const T* const corner = input + width.start(x) * width.in_step;
    for (Index channel = 0; channel < channels; channel += simd::lanes<T>) {
      simd::Batch<T> largest = simd::load(corner + channel);
      TENON_UNROLLED
      for (int i = 1; i < Side * Side; ++i)
        largest = apply<Function::max>(
            largest, simd::load(corner + channel + i / Side * line_step + i % Side * step));
      simd::store(out + x * width.out_step + channel, largest);
    }
  }
}

/// `input` points at the image, and `out` at column zero of output line `y` of slice `z`.
template <class T, bool IsMax, class Holder>
void pool_line(Holder holder, const T* input, T* out, Index z, Index y, IndexRange columns) {
  keep_stores();
  constexpr Index lanes = simd::lanes<T>;
  constexpr int group = 4;
  const PoolSpec& spec = holder.value;
  const PoolSpan slices = pool_span(spec, spec.window.depth, 0, z);
  const PoolSpan lines = pool_span(spec, spec.window.height, 1, y);
  IndexRange squares;
  if (const Index side = spec.window.width.size;
      IsMax && spec.channels % lanes == 0 && (side == 2 || side == 3)) {
    squares = whole_squares(spec.window.width, slices, lines, side);
    squares = {greater_of(squares.first, columns.first), lesser(squares.last, columns.last)};
    if (squares.size() > 0)
      (side == 2 ? max_of_squares<T, 2>
                 : max_of_squares<T, 3>)(input + slices.offset + lines.offset, lines.step,
                                         spec.window.width, squares, spec.channels, out);
  }
  for (Index x = columns.first; x < columns.last; ++x) {
    if (x >= squares.first && x < squares.last) continue;
    const PoolSpan pixels = pool_span(spec, spec.window.width, 2, x);
    const Index taps = slices.divisor * lines.divisor * pixels.divisor;
    const T divisor = static_cast<T>(taps);
    T* const pixel = out + x * spec.window.width.out_step;
    Index channel = 0;
    for (; channel + group * lanes <= spec.channels; channel += group * lanes)
      pool_vectors<T, IsMax, group>(input + channel, slices, lines, pixels, divisor,
                                    pixel + channel, lanes);
    for (; channel + lanes <= spec.channels; channel += lanes)
      pool_vectors<T, IsMax, 1>(input + channel, slices, lines, pixels, divisor, pixel + channel,
                                lanes);
    if (channel < spec.channels)
      pool_vectors<T, IsMax, 1>(input + channel, slices, lines, pixels, divisor, pixel + channel,
                                spec.channels % lanes);
  }
}

template <class T, class Holder>
void pool(Holder holder, const T* input, T* out, const Workers& workers) {
  keep_stores();
  const Index total = holder.value.batch * holder.value.window.outputs();
  if (total == 0) return;
  const Index steps =
      total * holder.value.window.taps() * ceil_div(holder.value.channels, simd::lanes<T>);
  constexpr Index steps_per_tap = 2; // a load, and a sum or a comparison
  const Index tasks = threads_worth(steps_per_tap * steps, workers.threads());
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    keep_stores();
    const PoolSpec& spec = holder.value;
    const SlidingWindow& window = spec.window;
    for_each_item(even_part(total, tasks, task), window.width.output,
                  [&](Index line, IndexRange columns) {
                    if (workers.is_cancelled()) return;
                    const Index y = line % window.height.output;
                    const Index z = line / window.height.output % window.depth.output;
                    const Index image = line / window.height.output / window.depth.output;
                    const T* const from = input + image * spec.in_batch_step;
                    T* const to = out + image * spec.out_batch_step + z * window.depth.out_step +
                                  y * window.height.out_step;
                    if (spec.reduction == Reduction::max)
                      pool_line<T, true>(holder, from, to, z, y, columns);
                    else pool_line<T, false>(holder, from, to, z, y, columns);
                  });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
