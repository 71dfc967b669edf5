// Copies the input of a sparse convolution so that each tap reads it as a pointwise layer would.
//
// Layout: NCHW in, and [channel][column of the window][phase of the stride][row][pixel] out, which
// is the order of the loops too.
#pragma once

#include <tenon/kernels/sparse/spec.hpp>
#include <tenon/simd/halve.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Every `stride`th element, `count` times. It may write up to a vector more.
template <class T> TENON_INLINE void copy_strided(const T* from, Index stride, T* to, Index count) {
  constexpr int lanes = simd::lanes<T>;
  const auto halve = [&](auto parity, Index i) TENON_INLINE_LAMBDA {
    simd::store(to + i,
                Halving<T>::in_order(Halving<T>::template pick<parity>(from + 2 * i - parity)));
  };
  if (stride == 1) {
    for (Index i = 0; i < count; i += lanes)
      simd::store(to + i, simd::load_up_to(from + i, lesser<Index>(lanes, count - i)));
  } else if (stride == 2 && count > lanes) {
    for (Index i = 0; i + lanes < count; i += lanes) halve(Constant<0>{}, i);
    halve(Constant<1>{}, count - lanes);
  } else {
    for (Index i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

/// The outputs whose tap at `offset` falls inside the input.
constexpr IndexRange outputs_inside(const SlidingAxis& axis, Index offset) {
  const auto outputs_before = [&](Index bound) {
    const Index distance = greater_of<Index>(bound + axis.pad - offset, 0);
    return lesser(ceil_div(distance, axis.stride), axis.output);
  };
  return {outputs_before(0), outputs_before(axis.input)};
}

/// Stages what the output `rows` read of one image, in the order of `SparseSpec::line_of`.
template <class T>
void stage_channels(const SparseSpec& spec, const T* image, IndexRange rows, T* staged) {
  keep_stores();
  const SlidingAxis height = spec.height;
  const SlidingAxis width = spec.width;
  const Index phases = spec.phases();
  const Index count = rows.size() + (height.reach(1) - 1) / height.stride;
  for (Index channel = 0; channel < spec.in_channels(); ++channel, image += spec.in.channel) {
    for (Index tap = 0; tap < width.size; ++tap) {
      const IndexRange inside = outputs_inside(width, tap * width.dilation);
      const Index left = width.start(inside.first) + tap * width.dilation;
      for (Index phase = 0; phase < phases; ++phase, staged += spec.staged_rows * width.output) {
        for (Index row = 0; row < count; ++row) {
          T* const to = staged + row * width.output;
          const Index y = height.start(rows.first + row) + phase;
          if (y < 0 || y >= height.input || inside.size() == 0) {
            fill_with_zeros(to, width.output);
            continue;
          }
          fill_with_zeros(to, inside.first);
          copy_strided(image + y * width.input + left, width.stride, to + inside.first,
                       inside.size());
          fill_with_zeros(to + inside.last, width.output - inside.last);
        }
      }
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
