// What winograd/guard.hpp needs to know of the weights, found when they are packed.
//
// Layout: see `ScalePlaces`. Loops: group, vector of output channels, input channel, tap.
#pragma once

#include <limits>

#include <tenon/kernels/conv/winograd/weights.hpp>
#include <tenon/simd/math.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A tap below this share of what its filter and its channel lead one to expect is as good as zero.
inline constexpr double weak_tap_share = 1. / 256;

/// Where a group's scales lie, after all the panels. No tap is larger than the product of its
/// channel's scale and its filter's.
struct ScalePlaces {
  Index channels = 0;
  Index filters = 0;
  Index has_whole_filters = 0; ///< 1 if a filter is whole numbers, however long; otherwise 0

  constexpr ScalePlaces(const ConvSpec& spec, Index group)
      : channels(spec.groups * spec.packed_rows() * spec.panels.padded_columns() +
                 group * winograd_scale_count(spec)),
        filters(channels + round_up(spec.in_channels, spec.panels.lanes)),
        has_whole_filters(filters + spec.panels.padded_columns()) {}
};

/// In place of the scale of a filter that only the direct method may use.
inline constexpr int refused_filter = -1;

/// The filters of one vector of output channels.
template <class T> struct FilterVector {
  using Batch = simd::Batch<T>;
  using Limits = std::numeric_limits<T>;

  PanelTaps<T> taps;
  Index channels;

  /// The largest taps, or `refused_filter` for all. Raises `channel_scales` to cover them.
  TENON_KERNEL Batch measure(T* channel_scales) const {
    Batch largest(T{0});
    Batch total(T{0});
    taps.for_each_channel(channels, [&](Index, const T* first) TENON_INLINE_LAMBDA {
      largest = simd::at_least(largest, combine_taps(first, larger));
      total += combine_taps(first, [](Batch a, Batch b) TENON_INLINE_LAMBDA { return a + b; });
    });
    if (!simd::all_of(total < Batch(Limits::max() * Limits::epsilon()))) return T{refused_filter};
    // A subnormal number is rounded as coarsely as the least normal one.
    const Batch normal = simd::at_least(largest, Batch(Limits::min()));
    const Batch inverse = Batch(T{1}) / normal;
    taps.for_each_channel(channels, [&](Index channel, const T* first) TENON_INLINE_LAMBDA {
      channel_scales[channel] = greater_of(channel_scales[channel],
                                           simd::reduce_max(combine_taps(first, larger) * inverse));
    });
    return simd::select(largest == Batch(T{0}), largest, normal);
  }

  /// Whether a filter that is not zero is whole numbers of at most `bits` bits, times a power of
  /// two.
  bool has_whole(int bits, Batch scales) const {
    keep_stores();
    // Subtracting from this rounds away all lower bits.
    const Batch coarse = scales * static_cast<T>(Index{1} << (Limits::digits - bits));
    simd::Mask<T> fits = scales > Batch(T{0});
    taps.for_each_channel(channels, [&](Index, const T* first) TENON_INLINE_LAMBDA {
      for (int tap = 0; tap < winograd_taps && simd::any_of(fits); ++tap) {
        const Batch size = size_of_tap(first, tap);
        fits = fits & (coarse - simd::pinned(coarse - size) == size);
      }
    });
    return simd::any_of(fits);
  }

  /// Whether a filter ignores one of its taps in nearly all channels, or many channels wholly.
  /// Zeros that are scattered, as pruning leaves them, seldom do either.
  TENON_KERNEL bool have_gaps(Batch scales, const T* channel_scales) const {
    const Batch zero(T{0});
    const Batch one(T{1});
    Batch strong_taps[winograd_taps];
    for (Batch& count : strong_taps) count = zero;
    Batch strong_channels = zero;
    taps.for_each_channel(channels, [&](Index channel, const T* first) TENON_INLINE_LAMBDA {
      const Batch least = scales * (channel_scales[channel] * static_cast<T>(weak_tap_share));
      Batch any = zero;
      TENON_UNROLLED
      for (int tap = 0; tap < winograd_taps; ++tap) {
        const Batch is_strong = simd::select(size_of_tap(first, tap) >= least, one, zero);
        strong_taps[tap] += is_strong;
        any |= is_strong;
      }
      strong_channels += any;
    });
    Batch fewest = strong_taps[0];
    for (const Batch& count : strong_taps) fewest = simd::at_most(fewest, count);
    const auto all = static_cast<T>(channels);
    return simd::any_of(fewest < Batch(all / 16)) ||
           simd::any_of(strong_channels < Batch(all * 3 / 4));
  }

private:
  static constexpr auto larger = [](Batch a, Batch b)
                                     TENON_INLINE_LAMBDA { return simd::at_least(a, b); };

  TENON_INLINE Batch size_of_tap(const T* first, int tap) const {
    return simd::absolute(simd::load(first + tap * taps.tap_step()));
  }

  template <class Combine>
  TENON_INLINE Batch combine_taps(const T* first, const Combine& combine) const {
    Batch result = size_of_tap(first, 0);
    TENON_UNROLLED
    for (int tap = 1; tap < winograd_taps; ++tap) result = combine(result, size_of_tap(first, tap));
    return result;
  }
};

/// Writes the scales of weights whose panels are packed.
template <class T> void measure_winograd_weights(const ConvSpec& spec, T* packed) {
  keep_stores();
  constexpr int digits = std::numeric_limits<T>::digits;
  const Index columns = spec.panels.padded_columns();
  for (Index group = 0; group < spec.groups; ++group) {
    const ScalePlaces places(spec, group);
    T* const channel_scales = packed + places.channels;
    T* const filter_scales = packed + places.filters;
    const auto filters = [&](Index column) {
      const IndexRange panel = panel_columns(spec, column / spec.panels.width());
      return FilterVector<T>{{spec, packed + group * columns * spec.packed_rows(), panel, column},
                             spec.in_channels};
    };
    zero_run(channel_scales, winograd_scale_count(spec));
    for (Index column = 0; column < columns; column += simd::lanes<T>)
      simd::store(filter_scales + column, filters(column).measure(channel_scales));
    for (Index column = 0; column < columns; column += simd::lanes<T>) {
      const simd::Batch<T> scales = simd::load(filter_scales + column);
      const FilterVector<T> vector = filters(column);
      const bool is_whole = vector.has_whole(digits - 2, scales);
      if (is_whole) packed[places.has_whole_filters] = 1;
      if ((is_whole && vector.has_whole(digits / 2, scales)) ||
          vector.have_gaps(scales, channel_scales))
        simd::store(filter_scales + column, simd::broadcast(T{refused_filter}));
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
