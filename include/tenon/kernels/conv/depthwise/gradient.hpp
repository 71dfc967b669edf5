// The gradient of a depthwise convolution with respect to its weights.
//
// Layout: NHWC; the sums are [tap][channel], and are transposed at the end. Loops: image, strip,
// vector of channels, nine taps, line, pixel.
#pragma once

#include <tenon/kernels/conv/gradient_sums.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// How many taps are summed together, sharing the loads of the gradient.
inline constexpr int gradient_taps = 9;

/// One strip of outputs. The operands are its input, its gradient, and the sums of the first tap.
template <class T> struct DepthwiseGradientJob {
  const SlidingWindow& window;
  const ConvStrip& strip;
  const ImageSteps& steps;
  ProductOperands<T> operands;
  const Index* taps;
  Index sums_stride;
  std::uintptr_t prefetch = 0; ///< walks over the next strip's input
  std::uintptr_t prefetch_step = 0;

  /// Adds to the sums of `count` channels, for the taps `chosen`.
  template <bool Ragged> TENON_KERNEL void add(Index channel, Index count, IndexRange chosen) {
    const auto load = [count](const T* from) TENON_INLINE_LAMBDA {
      return Ragged ? simd::load_first(from, count) : simd::load(from);
    };
    // Taps past the last repeat it, and their sums are dropped.
    Index offsets[gradient_taps];
    simd::Batch<T> sums[gradient_taps];
    TENON_UNROLLED
    for (int i = 0; i < gradient_taps; ++i) {
      offsets[i] = taps[lesser(chosen.first + i, chosen.last - 1)];
      sums[i] = simd::broadcast(T{0});
    }
    const Index input_step = window.width.stride * steps.x;
    const Index gradient_step = window.width.out_step;
    std::uintptr_t ahead = prefetch;
    const std::uintptr_t ahead_step = prefetch_step;
    for (Index line = 0; line < strip.lines.size(); ++line) {
      const T* input = operands.a + line * steps.output_line + channel;
      const T* gradient = operands.b + line * window.height.out_step + channel;
      for (Index left = strip.columns.size(); left > 0; --left) {
        const simd::Batch<T> factor = simd::in_register(load(gradient));
        TENON_UNROLLED
        for (int i = 0; i < gradient_taps; ++i)
          sums[i] = simd::fma(factor, load(input + offsets[i]), sums[i]);
        input = simd::opaque(input + input_step);
        gradient += gradient_step;
        simd::prefetch_to_l2(ahead);
        ahead += ahead_step;
      }
    }
    prefetch = ahead;
    T* total = operands.out + chosen.first * sums_stride + channel;
    TENON_UNROLLED
    for (int i = 0; i < gradient_taps; ++i, total += sums_stride) {
      if (i == chosen.size()) return;
      simd::store(total, simd::load(total) + sums[i]);
    }
  }

  void add_all(Index channels, Lookahead ahead) {
    keep_stores();
    const Index visits =
        ceil_div(channels, simd::lanes<T>) * strip.lines.size() * strip.columns.size();
    prefetch = ahead.bytes == 0 ? simd::address_of(operands.out) : ahead.start;
    prefetch_step = static_cast<std::uintptr_t>(lesser(ahead.bytes / visits, cache_line_bytes));
    for (Index channel = 0; channel < channels; channel += simd::lanes<T>) {
      for (Index tap = 0; tap < window.taps(); tap += gradient_taps) {
        const IndexRange chosen{tap, lesser(tap + gradient_taps, window.taps())};
        if (channel + simd::lanes<T> <= channels) add<false>(channel, simd::lanes<T>, chosen);
        else add<true>(channel, channels - channel, chosen);
      }
    }
  }
};

template <class T>
void depthwise_gradient_of(const FilterGradientSpec& spec, const ProductOperands<T>& operands,
                           IndexRange channels, std::byte* scratch) {
  keep_stores();
  ConvSpec conv = spec.conv;
  conv.groups = channels.size(); // so that only these are staged
  const Index stride = round_up(channels.size(), simd::lanes<T>);
  auto* const taps = reinterpret_cast<Index*>(scratch);
  T* const sums = reinterpret_cast<T*>(scratch + spec.sums_at);
  zero_run(sums, conv.depth() * stride);
  for_each_gradient_strip(spec, [&](Index image, const ConvStrip& strip, bool /*is_first*/) {
    keep_stores();
    const ImageSteps steps = source_steps(conv, strip.lines.size(), strip.columns.size());
    list_taps(conv.window, steps, taps);
    const T* const input =
        strip_source(conv, operands.a + image * conv.in_batch_step + channels.first, strip, steps,
                     reinterpret_cast<T*>(scratch + spec.input_at));
    const T* const gradient = strip_gradient(conv, operands.b + channels.first, image, strip);
    DepthwiseGradientJob<T>{conv.window, strip, steps, {input, gradient, sums}, taps, stride}
        .add_all(channels.size(),
                 input_after(conv, operands.a + image * conv.in_batch_step, strip));
  });
  add_transposed<T>({sums, conv.depth(), channels.size(), stride, 1},
                    operands.out + channels.first * conv.depth(), conv.depth(), true);
}

/// `operands` are the input, the output's gradient, and the result.
template <class T>
void depthwise_filter_gradient(const FilterGradientSpec& spec, const ProductOperands<T>& operands,
                               const Workers& workers) {
  keep_stores();
  constexpr Index lanes = simd::lanes<T>;
  const Index vectors = ceil_div(spec.conv.groups, lanes);
  const Index tasks = lesser(vectors, threads_worth(spec.conv.steps() / lanes, workers.threads()));
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    const IndexRange own = even_part(vectors, tasks, task);
    depthwise_gradient_of(spec, operands,
                          {own.first * lanes, lesser(own.last * lanes, spec.conv.groups)}, scratch);
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
