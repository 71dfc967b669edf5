// Checks a filter gradient that Winograd's method gave, whose error is a small part of all the
// products within a tile, and not only of an element's own terms. An element that is far above that
// error stands. For any other, terms are added until their magnitudes are; if they never are, their
// sum replaces it.
//
// Layout: NHWC, with a bit for each pixel of each channel that is not zero. Loops: one survey of
// both operands by line and vector of channels; then output channel, and vector of its filter.
#pragma once

#include <atomic>
#include <bit>
#include <cmath>
#include <limits>

#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/conv/gradient_spec.hpp>
#include <tenon/kernels/conv/winograd/square.hpp>
#include <tenon/simd/math.hpp>
#include <tenon/simd/runs.hpp>
#include <tenon/simd/shuffle.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Its operands are the input, the output's gradient and the result.
template <class T> class GradientGuard {
public:
  GradientGuard(const FilterGradientSpec& spec, const ProductOperands<T>& operands,
                std::byte* scratch)
      : conv_(spec.conv), operands_(operands), layout_(conv_),
        pixels_(conv_.batch * conv_.window.outputs()),
        input_sizes_(reinterpret_cast<T*>(scratch + spec.sizes_at)),
        output_sizes_(input_sizes_ + round_up(layout_.inputs, lanes) * winograd_taps),
        input_marks_(reinterpret_cast<std::uint32_t*>(scratch + spec.marks_at)),
        output_marks_(input_marks_ + layout_.inputs * layout_.words) {}

  /// Surveys the channels. False if the direct method is the one to use: for operands that are not
  /// finite, for whole numbers, whose sums it gives exactly, and where checking would take too
  /// long.
  bool accepts_operands() const {
    keep_stores();
    const auto& [depth, height, width] = conv_.window;
    const Kind input = survey({operands_.a,
                               layout_.inputs,
                               conv_.in_batch_step,
                               {height.start(0), height.input, height.in_step},
                               {width.start(0), width.input, width.in_step},
                               2},
                              input_sizes_, input_marks_);
    const Kind gradient = survey({operands_.b,
                                  layout_.outputs,
                                  conv_.out_batch_step,
                                  {0, height.output, height.out_step},
                                  {0, width.output, width.out_step},
                                  0},
                                 output_sizes_, output_marks_);
    if (input == Kind::extreme || gradient == Kind::extreme) return false;
    if (input == Kind::whole && gradient == Kind::whole) return false;
    for (Index i = layout_.inputs * winograd_taps - 1; i >= 0; --i)
      input_sizes_[i] = input_sizes_[i / winograd_taps];
    return passes_sample();
  }

  /// Checks and mends the result. False if the direct method would be quicker.
  bool mend(const Workers& workers) const {
    keep_stores();
    const Index tasks = threads_worth(layout_.outputs * conv_.depth() / lanes, workers.threads());
    std::atomic<bool> is_right = true;
    workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
      if (!mend_filters(even_part(layout_.outputs, tasks, task))) is_right = false;
    });
    return is_right;
  }

private:
  using Batch = simd::Batch<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr Index span = GradientGuardLayout::span;
  /// An element's terms must reach these shares of the largest product that its two channels could
  /// have, and of the sum that they would have if they were spread evenly.
  static constexpr T peak_share = T{1} / 128;
  static constexpr T sum_share = T{1} / 2048;
  /// What the first rises to where a few pixels make up a channel, and so its elements have few
  /// terms.
  static constexpr T lone_peak_share = T{1} / 8;
  // The times of adding terms one by one, in vector multiply-adds. They are estimates, and decide
  // only when to give up for the direct method; see bench/gradients.py.
  static constexpr Index element_time = 192;
  static constexpr Index word_time = 3;
  static constexpr Index term_time = 8;

  enum class Kind : std::uint8_t { ordinary, whole, extreme };

  struct Images {
    const T* data;
    Index channels;
    Index image_step;
    SquareAxis down;
    SquareAxis across;
    Index overlap; ///< how many pixels a word marks beyond its span
  };

  /// Writes each channel's marks, and its factor of what terms must reach. `sizes` has room for two
  /// rows.
  TENON_KERNEL Kind survey(const Images& images, T* sizes, std::uint32_t* marks) const {
    T* const sums = sizes + round_up(images.channels, lanes);
    zero_run(sizes, 2 * (sums - sizes));
    Batch bits(T{0});
    for (Index word = 0; word < layout_.words; ++word) {
      const Index line = word / layout_.across;
      const Index y = images.down.start + line % layout_.lines;
      const Index left = images.across.start + word % layout_.across * span;
      const bool is_inside = y >= 0 && y < images.down.extent;
      const Index first = greater_of<Index>(-left, 0);
      const Index last = is_inside ? lesser(span + images.overlap, images.across.extent - left) : 0;
      const Index start = line / layout_.lines * images.image_step + y * images.down.step +
                          left * images.across.step;
      for (Index channel = 0; channel < images.channels; channel += lanes) {
        const Index count = lesser(lanes, images.channels - channel);
        Batch peak = simd::load(sizes + channel);
        Batch sum(T{0});
        decltype(simd::Raw<T>{} != 0) found{};
        for (Index x = last - 1; x >= first; --x) {
          const Batch size = simd::absolute(
              simd::load_up_to(images.data + (start + x * images.across.step + channel), count));
          peak = simd::at_least(peak, size);
          sum += size;
          bits |= size;
          found = found + found - (simd::to_raw(size) != 0);
        }
        simd::store(sizes + channel, peak);
        simd::store(sums + channel, sum + simd::load(sums + channel));
        for (Index i = 0; i < count; ++i)
          marks[(channel + i) * layout_.words + word] = static_cast<std::uint32_t>(found[i])
                                                        << lesser(first, span + 2);
      }
    }
    const T of_sum = std::sqrt(sum_share / static_cast<T>(pixels_));
    for (Index channel = 0; channel < images.channels; ++channel) {
      if (!(sums[channel] < Limits::max())) return Kind::extreme;
      if (sums[channel] == 0) continue;
      const T part = sizes[channel] / sums[channel];
      const T of_peak = std::sqrt(lesser(peak_share + part * part, lone_peak_share));
      sizes[channel] = greater_of(sizes[channel] * of_peak, sums[channel] * of_sum);
      sizes[channel] = greater_of(sizes[channel], Limits::min());
    }
    return are_short<Limits::digits * 2 / 3, T>(bits) ? Kind::whole : Kind::ordinary;
  }

  /// An element of the result. `input` counts the taps of all the groups' input channels.
  struct Element {
    Index output;
    Index input;
  };

  Index first_input(Index output) const { return output / conv_.out_channels * conv_.depth(); }

  /// Zero only if all the element's terms are.
  T least_terms(Element element) const {
    const T input = input_sizes_[element.input];
    const T gradient = output_sizes_[element.output];
    return input * gradient + lesser(lesser(input, gradient), Limits::min());
  }

  struct Terms {
    bool are_large;
    T sum; ///< unless they are
    Index time;
  };

  /// Adds an element's terms, until their magnitudes pass `least`.
  TENON_KERNEL Terms add_terms(Element element, T least) const {
    const auto& [depth, height, width] = conv_.window;
    const Index channel = element.input / winograd_taps;
    const Index down = element.input % winograd_taps / 3;
    const Index across = element.input % 3;
    const std::uint32_t* const inputs =
        input_marks_ + channel * layout_.words + down * layout_.across;
    const std::uint32_t* const gradients = output_marks_ + element.output * layout_.words;
    const Index words = layout_.words - 2 * layout_.across;
    Index time = element_time;
    double sum = 0;
    T size = 0;
    for (Index word = 0; word < words; ++word) {
      std::uint32_t both = inputs[word] >> across & gradients[word];
      if (both == 0) continue;
      const Index line = word / layout_.across;
      const Index image = line / layout_.lines;
      const Index y = line % layout_.lines;
      const T* const input = operands_.a + image * conv_.in_batch_step +
                             (height.start(y) + down) * height.in_step + channel;
      const T* const gradient =
          operands_.b + image * conv_.out_batch_step + y * height.out_step + element.output;
      for (; both != 0; both &= both - 1, time += term_time) {
        const Index x = word % layout_.across * span + std::countr_zero(both);
        const T term =
            input[(width.start(x) + across) * width.in_step] * gradient[x * width.out_step];
        sum += term;
        size += std::abs(term);
        if (size > least) return {true, 0, time + word * word_time};
      }
    }
    return {false, static_cast<T>(sum), time + words * word_time};
  }

  Index direct_time_of(Index elements) const { return elements * pixels_ / lanes; }

  /// Whether mending some elements, spread over the result, takes less than Winograd's method
  /// saves.
  bool passes_sample() const {
    keep_stores();
    constexpr Index samples = 128;
    constexpr Index stride = 7919; // a prime, which reaches all taps
    Index budget = direct_time_of(samples) / 2;
    for (Index i = 0; i < samples && budget >= 0; ++i) {
      const Index output = i * layout_.outputs / samples;
      const Element element{output, first_input(output) + i * stride % conv_.depth()};
      if (least_terms(element) == 0) continue;
      const Terms terms = add_terms(element, least_terms(element));
      if (!terms.are_large) budget -= terms.time;
    }
    return budget >= 0;
  }

  /// A bit for each lane that `mask` leaves out.
  TENON_INLINE static unsigned lanes_without(simd::Mask<T> mask) {
    static constexpr T powers[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                   256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    return static_cast<unsigned>(
        simd::reduce_sum(simd::select(mask, Batch(T{0}), simd::load(powers))));
  }

  TENON_KERNEL bool mend_filters(IndexRange outputs) const {
    const Index depth = conv_.depth();
    Index budget = direct_time_of(outputs.size() * depth);
    for (Index output = outputs.first; output < outputs.last; ++output) {
      T* const filter = operands_.out + output * depth;
      const Index input = first_input(output);
      const T gradient = output_sizes_[output];
      const Batch underflow(lesser(gradient, Limits::min()));
      for (Index first = 0; first < depth; first += lanes) {
        const Index count = lesser(lanes, depth - first);
        const Batch size = simd::absolute(simd::load_up_to(filter + first, count));
        const Batch inputs = simd::load_up_to(input_sizes_ + input + first, count);
        const Batch least = simd::fma_scalar(gradient, inputs, simd::at_most(inputs, underflow));
        const simd::Mask<T> stands = (size >= least) & (size <= Batch(Limits::max()));
        if (simd::all_of(stands)) continue;
        for (unsigned rest = lanes_without(stands); rest != 0; rest &= rest - 1) {
          const Index i = first + std::countr_zero(rest);
          budget -= mend_element({output, input + i}, filter[i]);
        }
        if (budget < 0) return false;
      }
    }
    return true;
  }

  /// Returns the time that it took.
  Index mend_element(Element element, T& value) const {
    const bool is_finite = std::abs(value) <= Limits::max();
    const Terms terms = add_terms(element, is_finite ? least_terms(element) : Limits::infinity());
    if (!terms.are_large) value = terms.sum;
    return terms.time;
  }

  const ConvSpec& conv_;
  ProductOperands<T> operands_;
  GradientGuardLayout layout_;
  Index pixels_;
  T* input_sizes_; ///< once for each tap
  T* output_sizes_;
  std::uint32_t* input_marks_;
  std::uint32_t* output_marks_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
