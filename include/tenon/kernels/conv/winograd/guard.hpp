// Decides where Winograd's method is as good as the direct one.
//
// The direct method's error is a small part of an output's own terms. Winograd's is a small part of
// the terms of the whole tile, so it may be used only where those are alike. Three tests see to it:
//
// - Filters are refused when they are packed if they are not finite, if they ignore a tap or many
//   channels, or if they are short whole numbers, with which the direct method is often exact.
// - A tile is refused before it is transformed unless each window holds some of its large pixels,
//   and if it is short whole numbers and a filter is long ones.
// - An output is refused unless it, or failing that the sum of its terms' magnitudes, is far above
//   the tile's error. So no zero is lost, no sign is changed, and nothing overflows on the way.
//
// Layout: NHWC, and the scales of scales.hpp. Loops over a tile: line, vector of channels, pixel.
// Over an output's terms: tap, input channel.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include <tenon/kernels/conv/winograd/scales.hpp>
#include <tenon/kernels/conv/winograd/square.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A pixel is large if it has this share of the energy of the tile's largest.
inline constexpr double large_pixel_share = 1. / 256;
/// An output's terms must reach this share of the size of the tile's outputs.
inline constexpr double least_terms_share = 1. / 1024;
/// Where one value has this share of the energy of a tile's largest pixel, outputs have few terms,
/// which may all be small by chance. They must then reach this many times more.
inline constexpr double lone_value_share = 0.75;
inline constexpr int lone_value_factor = 16;

/// The tests of one group's tiles and outputs.
template <class T, int Tile> class WinogradGuard {
public:
  using Batch = simd::Batch<T>;
  using Square = PixelSquare<T, Tile + 2>;
  /// Of a tile, for one vector of columns.
  using Outputs = Batch[Tile][Tile];

  static constexpr T uneven = -1;

  WinogradGuard(const ConvSpec& spec, const T* packed, Index group)
      : spec_(spec), channel_scales_(packed + ScalePlaces(spec, group).channels),
        filter_scales_(packed + ScalePlaces(spec, group).filters),
        has_whole_filters_(packed[ScalePlaces(spec, group).has_whole_filters] != 0) {}

  bool accepts_filters(IndexRange columns) const {
    keep_stores();
    for (Index column = columns.first; column < columns.last; column += lanes)
      if (filter_scales_[column] < 0) return false;
    return true;
  }

  /// The norm of the tile's largest pixel, with its channels scaled; or `uneven`. A window needs
  /// two large pixels, as a single one may meet a small tap.
  TENON_KERNEL T amplitude_of(const Square& square, const WinogradPlace& place) const {
    T energies[padded_pixels];
    const T largest_part = measure_pixels(square, energies);
    Batch largest = simd::load(energies);
    Batch smallest = largest;
    Batch total = largest;
    TENON_UNROLLED
    for (int pixel = lanes; pixel < padded_pixels; pixel += lanes) {
      largest = simd::at_least(largest, simd::load(energies + pixel));
      smallest = simd::at_most(smallest, simd::load(energies + pixel));
      total += simd::load(energies + pixel);
    }
    if (!simd::all_of(total < Batch(Limits::max()))) return uneven;
    const T peak = simd::reduce_max(largest);
    const auto is_blank = [](Batch bits) { return simd::all_of(bits == Batch(T{0})); };
    if (peak < Limits::min() / Limits::epsilon()) return all_pixels(square, is_blank) ? 0 : uneven;
    const auto is_short = [](Batch bits) { return are_short<short_digits, T>(bits); };
    if (has_whole_filters_ && all_pixels(square, is_short)) return uneven;
    const bool is_lone = largest_part > peak * static_cast<T>(lone_value_share);
    const T amplitude = std::sqrt(peak) * static_cast<T>(is_lone ? lone_value_factor : 1);

    const T least = peak * static_cast<T>(large_pixel_share);
    if (simd::all_of(smallest >= Batch(least))) return amplitude;
    std::uint64_t large = 0;
    TENON_UNROLLED
    for (int pixel = 0; pixel < side * side; ++pixel)
      large |= std::uint64_t{energies[pixel] >= least} << pixel;
    constexpr std::uint64_t window = 7U | 7U << side | 7U << 2 * side;
    for (Index y = 0; y < place.lines; ++y) {
      for (Index x = 0; x < place.pixels; ++x) {
        const std::uint64_t seen = large >> (y * side + x) & window;
        if ((seen & (seen - 1)) == 0) return uneven;
      }
    }
    return amplitude;
  }

  /// What the terms of each output must reach, given the sum of the outputs' magnitudes. That shows
  /// where terms of one sign add up, and passes on a NaN or an infinity.
  TENON_INLINE Batch least_terms(T amplitude, Index column, Batch total) const {
    const Batch scales = simd::load(filter_scales_ + column);
    const Batch size = simd::fma_scalar(amplitude, scales, total * (T{1} / (Tile * Tile)));
    const Batch underflow = simd::at_most(scales, Batch(lesser(amplitude, Limits::min())));
    return simd::fma_scalar(static_cast<T>(least_terms_share), size, underflow);
  }

  /// False for a NaN, and for two infinities.
  TENON_INLINE static bool reaches(Batch size, Batch least) {
    return simd::all_of(size - least >= Batch(T{0}));
  }

  /// For outputs of which some are small: whether that is only because their terms cancel. A few
  /// terms usually show it, and it gives up before the direct method would be quicker.
  TENON_KERNEL bool have_large_terms(const Outputs& outputs, const T* image,
                                     const WinogradPlace& place, const PanelTaps<T>& taps,
                                     Batch least) const {
    constexpr Index spare_terms = 128;
    Index budget = 2 * spec_.in_channels + spare_terms;
    unsigned small = 0;
    TENON_UNROLLED
    for (int i = 0; i < Tile * Tile; ++i)
      small |= unsigned{!reaches(simd::absolute(outputs[i / Tile][i % Tile]), least)} << i;
    for (; small != 0; small &= small - 1) {
      const int y = std::countr_zero(small) / Tile;
      const int x = std::countr_zero(small) % Tile;
      if (y < place.lines && x < place.pixels &&
          !terms_reach(image, place.y + y, place.x + x, taps, simd::absolute(outputs[y][x]), least,
                       budget))
        return false;
    }
    return true;
  }

private:
  using Limits = std::numeric_limits<T>;
  static constexpr int side = Tile + 2;
  static constexpr int lanes = simd::lanes<T>;
  static constexpr int padded_pixels = round_up(side * side, lanes);

  /// Inputs with more have no exact sums with long filters.
  static constexpr int short_digits = Limits::digits * 3 / 10;

  /// Returns the largest part of an energy that the channels of one lane have.
  TENON_INLINE T measure_pixels(const Square& square, T (&energies)[padded_pixels]) const {
    simd::Raw<T> parts[padded_pixels];
    const Index channels = spec_.in_channels;
    Batch largest(T{0});
    for (int y = 0; y < side; ++y) {
      Batch sums[side];
      TENON_UNROLLED
      for (Batch& sum : sums) sum = T{0};
      const auto add = [&](Index channel, Index count) TENON_INLINE_LAMBDA {
        const Batch scales = simd::load(channel_scales_ + channel);
        TENON_UNROLLED
        for (int x = 0; x < side; ++x) {
          const Batch scaled = scales * simd::load_up_to(square.pixel(y, x) + channel, count);
          sums[x] = simd::fma(scaled, scaled, sums[x]);
        }
      };
      Index channel = 0;
      for (; channel + lanes <= channels; channel += lanes) add(channel, lanes);
      if (channel < channels) add(channel, channels - channel);
      TENON_UNROLLED
      for (int x = 0; x < side; ++x) {
        parts[y * side + x] = simd::to_raw(sums[x]);
        largest = simd::at_least(largest, sums[x]);
      }
    }
    for (int pixel = side * side; pixel < padded_pixels; ++pixel) parts[pixel] = parts[0];
    const auto plus = [](auto a, auto b) TENON_INLINE_LAMBDA { return a + b; };
    for (int pixel = 0; pixel < padded_pixels; pixel += lanes)
      simd::store(energies + pixel, simd::from_raw<T>(simd::fold_each<lanes>(parts + pixel, plus)));
    return simd::reduce_max(largest);
  }

  /// Whether `holds` for each pixel's magnitudes, with their bits joined lane by lane.
  template <class Test> bool all_pixels(const Square& square, const Test& holds) const {
    keep_stores();
    for (int pixel = 0; pixel < side * side; ++pixel) {
      const T* const values = square.pixel(pixel / side, pixel % side);
      Batch bits(T{0});
      for (Index channel = 0; channel < spec_.in_channels; channel += lanes) {
        const Index count = lesser<Index>(lanes, spec_.in_channels - channel);
        bits |= simd::absolute(simd::load_up_to(values + channel, count));
      }
      if (!holds(bits)) return false;
    }
    return true;
  }

  /// Adds the magnitudes of one output's terms until they, or its own `size`, reach `least`.
  TENON_INLINE bool terms_reach(const T* image, Index y, Index x, const PanelTaps<T>& taps,
                                Batch size, Batch least, Index& budget) const {
    const auto& [depth, height, width] = spec_.window;
    Batch sum(T{0});
    // The corners come first, as they are points too and so are in the cache.
    static constexpr std::uint8_t order[] = {8, 0, 2, 6, 4, 1, 3, 5, 7};
    for (const Index tap : order) {
      const Index line = height.start(y) + tap / 3;
      const Index place = width.start(x) + tap % 3;
      if (line < 0 || line >= height.input || place < 0 || place >= width.input) continue;
      const T* const pixel = image + line * height.in_step + place * width.in_step;
      const T* weights = taps.first + tap * taps.tap_step();
      const Index run_step = lanes * taps.stride * (spec_.keeps_taps ? winograd_taps : 1);
      for (Index first = 0; first < spec_.in_channels; first += lanes, weights += run_step) {
        const auto term = [&](Index i) TENON_INLINE_LAMBDA {
          return simd::absolute(simd::load(weights + i * taps.stride) * pixel[first + i]);
        };
        if (first + lanes <= spec_.in_channels) {
          TENON_UNROLLED
          for (Index i = 0; i < lanes; i += 2) sum += term(i) + term(i + 1);
        } else {
          for (Index i = 0; first + i < spec_.in_channels; ++i) sum += term(i);
        }
        if (reaches(simd::at_least(size, sum), least)) return true;
        budget -= lanes;
        if (budget < 0) return false;
      }
    }
    return false;
  }

  const ConvSpec& spec_;
  const T* channel_scales_;
  const T* filter_scales_;
  bool has_whole_filters_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
