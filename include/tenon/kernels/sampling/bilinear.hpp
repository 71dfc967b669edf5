// RoiAlign and GridSample. Bilinear weights are products of one for the line and one for the
// column, so each result lists its lines and columns, and reads each pixel once however many of its
// points lie beside that. A pixel with a weight of zero is not listed.
//
// Layout: NHWC. Loops: result, a few vectors of channels, line, and column.
#pragma once

#include <cmath>

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/movement/indexed.hpp>
#include <tenon/kernels/sampling/spec.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The lines or the columns that one result reads, in ascending order.
template <class T> struct PixelTaps {
  PixelTap<T>* taps;
  Index count = 0;
  bool has_zero = false; ///< whether some term was left out, as it is zero

  /// `offset` is no less than that of the last tap but one.
  template <bool Sums> TENON_INLINE void add(Index offset, T weight) {
    has_zero = has_zero || weight == 0;
    if (weight == 0) return;
    for (Index i = greater_of<Index>(count - 2, 0); i < count; ++i) {
      PixelTap<T>& tap = taps[i];
      if (tap.offset != offset) continue;
      tap.weight = Sums ? tap.weight + weight : greater_of(tap.weight, weight);
      tap.least_weight = lesser(tap.least_weight, weight);
      return;
    }
    taps[count++] = {offset, weight, weight};
  }
};

template <bool Sums, int Vectors, class T>
TENON_INLINE void blend_vectors(const T* image, const PixelTaps<T>& lines,
                                const PixelTaps<T>& columns, T* y, Index lanes) {
  constexpr Index all = simd::lanes<T>;
  const bool from_zero = Sums || lines.has_zero || columns.has_zero;
  simd::Batch<T> totals[Vectors];
  unroll<Vectors>([&](int i) TENON_INLINE_LAMBDA {
    totals[i] = simd::broadcast(from_zero ? T{0} : identity_of<T>(Reduction::max));
  });
  for (const PixelTap<T>* line = lines.taps; line != lines.taps + lines.count; ++line) {
    for (const PixelTap<T>* at = columns.taps; at != columns.taps + columns.count; ++at) {
      const T* const pixel = image + line->offset + at->offset;
      const T weight = line->weight * at->weight;
      unroll<Vectors>([&](int i) TENON_INLINE_LAMBDA {
        const auto read = simd::load_up_to(pixel + i * all, i + 1 < Vectors ? all : lanes);
        if constexpr (Sums) {
          totals[i] = simd::fma_scalar(weight, read, totals[i]);
        } else {
          const auto term =
              simd::at_least(read * simd::broadcast(weight),
                             read * simd::broadcast(line->least_weight * at->least_weight));
          totals[i] = simd::from_raw<T>(
              Reducer<Reduction::max>{}(simd::to_raw(totals[i]), simd::to_raw(term)));
        }
      });
    }
  }
  unroll<Vectors>([&](int i) TENON_INLINE_LAMBDA {
    simd::store_up_to(y + i * all, totals[i], i + 1 < Vectors ? all : lanes);
  });
}

/// The sum, or the largest, of the weighted pixels, for every channel.
template <bool Sums, class T>
TENON_INLINE void blend(const T* image, const PixelTaps<T>& lines, const PixelTaps<T>& columns,
                        T* y, Index channels) {
  constexpr Index all = simd::lanes<T>;
  Index done = 0;
  for (; done + 4 * all <= channels; done += 4 * all)
    blend_vectors<Sums, 4>(image + done, lines, columns, y + done, all);
  for (; done < channels; done += all)
    blend_vectors<Sums, 1>(image + done, lines, columns, y + done, lesser(all, channels - done));
}

/// One axis of one region.
template <class T> struct RegionAxis {
  Index extent;
  Index step;
  T start;
  T bin;
  T points; ///< of each bin

  /// `low` and `high` are its ends in the regions' coordinates.
  RegionAxis(const RoiAlignSpec& spec, Index pixels, Index pixel_step, Index bins, T low, T high)
      : extent(pixels), step(pixel_step) {
    const auto in_pixels = [&](T corner) {
      return corner * static_cast<T>(spec.scale) - (spec.is_centred ? T{0.5} : T{0});
    };
    start = in_pixels(low);
    const T length = in_pixels(high) - start;
    bin = (spec.is_centred ? length : greater_of(length, T{1})) / static_cast<T>(bins);
    points = spec.points > 0 ? static_cast<T>(spec.points) : greater_of(std::ceil(bin), T{0});
  }

  bool is_finite() const { return std::isfinite(start + bin); }

  /// `room` has a tap for each pixel. Points far outside the image are not visited, so a region of
  /// any size takes no longer than the image does.
  template <bool Sums> TENON_INLINE PixelTaps<T> taps_of(Index number, PixelTap<T>* room) const {
    PixelTaps<T> list{room};
    const T bin_start = start + static_cast<T>(number) * bin;
    const auto last = static_cast<T>(extent - 1);
    IndexRange visited{0, convert<Index>(points)};
    if (bin > last + 3) {
      const double spacing = static_cast<double>(bin) / points;
      const auto point_at = [&](double position) {
        return clamped<Index>(convert<Index>((position - bin_start) / spacing), 0, visited.last);
      };
      constexpr Index margin = 2; // for the half step, and for rounding
      const Index first = point_at(-1);
      const Index count = point_at(last + 1) - first;
      visited.first = greater_of<Index>(first - margin, 0);
      visited.last = first + lesser(count + margin, visited.last - first);
    }
    list.has_zero = visited.size() == 0 || static_cast<T>(visited.size()) < points;
    const T share = Sums ? 1 / greater_of(points, T{1}) : 1;
    for (Index i = 0; i < visited.size(); ++i) {
      const Index point = bin < 0 ? visited.last - 1 - i : visited.first + i;
      const T position = bin_start + (static_cast<T>(point) + T{0.5}) * bin / points;
      if (extent == 0 || !(position >= -1 && position <= last + 1)) {
        list.has_zero = true;
        continue;
      }
      const T inside = clamped(position, T{0}, last);
      const Index below = lesser(static_cast<Index>(inside), extent - 1);
      const T fraction = inside - static_cast<T>(below);
      list.template add<Sums>(below * step, (1 - fraction) * share);
      list.template add<Sums>((below + 1) * step, below + 1 < extent ? fraction * share : 0);
    }
    return list;
  }
};

template <bool Sums, class T>
TENON_KERNEL void align_region(const RoiAlignSpec& spec, const T* image, const T* corners, T* y,
                               std::byte* scratch) {
  const SampledImages& images = spec.images;
  const RegionAxis<T> down(spec, images.height, images.line_step, spec.height, corners[1],
                           corners[3]);
  const RegionAxis<T> across(spec, images.width, images.pixel_step, spec.width, corners[0],
                             corners[2]);
  if (!down.is_finite() || !across.is_finite()) {
    for (Index i = 0; i < spec.height * spec.width * images.channels; ++i)
      y[i] = std::numeric_limits<T>::quiet_NaN();
    return;
  }
  auto* const room = reinterpret_cast<PixelTap<T>*>(scratch);
  for (Index row = 0; row < spec.height; ++row) {
    const PixelTaps<T> lines = down.template taps_of<Sums>(row, room);
    for (Index column = 0; column < spec.width; ++column, y += images.channels)
      blend<Sums>(image, lines, across.template taps_of<Sums>(column, room + images.height), y,
                  images.channels);
  }
}

/// Each worker needs `scratch_bytes()`.
template <class T>
[[nodiscard]] Status align_regions(const RoiAlignSpec& spec, const T* x, const T* regions,
                                   const Index* samples, T* y, const Workers& workers) {
  keep_stores();
  constexpr Index usual_taps = 16;
  const Index size = spec.height * spec.width * spec.images.channels;
  const auto align = spec.averages ? align_region<true, T> : align_region<false, T>;
  SharedStatus status;
  run_ranges(workers, spec.regions, usual_taps * size,
             [&](Index begin, Index end, std::byte* scratch) {
               keep_stores();
               for (Index i = begin; i < end; ++i) {
                 Index image = 0;
                 if (!select_along({spec.images.batch, spec.images.batch_step}, samples[i], image))
                   return status.report(Status::index_out_of_range);
                 align(spec, x + image, regions + 4 * i, y + i * size, scratch);
               }
             });
  return status.get();
}

/// The pixels beside a coordinate of a grid, which is from -1 to 1 over the image.
template <class T>
TENON_INLINE PixelTaps<T> taps_beside(const GridSampleSpec& spec, T coordinate, Index extent,
                                      Index step, PixelTap<T>* room) {
  PixelTaps<T> list{room};
  const auto size = static_cast<T>(extent);
  const T unit = clamped(coordinate, T{-0x1p40}, T{0x1p40}) + 1;
  T position = spec.aligns_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
  if (spec.repeats_border) position = clamped(position, T{0}, size - 1);
  if (position > -1 && position < size) {
    const Index below = position < 0 ? -1 : static_cast<Index>(position);
    const T fraction = position - static_cast<T>(below);
    if (below >= 0 && below < extent) room[list.count++] = {below * step, 1 - fraction, 0};
    if (fraction != 0 && below + 1 < extent) room[list.count++] = {(below + 1) * step, fraction, 0};
  } else if (spec.repeats_border && extent > 0) {
    room[list.count++] = {0, position, 0}; // which is NaN
  }
  return list;
}

template <class T>
void sample_grid(const GridSampleSpec& given, const T* x, const T* grid, T* y,
                 const Workers& workers) {
  keep_stores();
  constexpr Index for_taps = 32; // elements, that take as long as listing a point's taps
  const auto run = [&](Index begin, Index end) {
    keep_stores();
    const GridSampleSpec spec = given;
    const SampledImages& images = spec.images;
    for_each_item({begin, end}, spec.points, [&](Index image, IndexRange own) TENON_INLINE_LAMBDA {
      for (Index i = image * spec.points + own.first; i < image * spec.points + own.last; ++i) {
        PixelTap<T> room[4];
        blend<true>(x + image * images.batch_step,
                    taps_beside(spec, grid[2 * i + 1], images.height, images.line_step, room),
                    taps_beside(spec, grid[2 * i], images.width, images.pixel_step, room + 2),
                    y + i * images.channels, images.channels);
      }
    });
  };
  run_ranges(workers, given.images.batch * given.points, for_taps + given.images.channels, run);
}

#ifdef TENON_EXTERN_KERNELS
extern template Status align_regions(const RoiAlignSpec&, const float*, const float*, const Index*,
                                     float*, const Workers&);
extern template Status align_regions(const RoiAlignSpec&, const double*, const double*,
                                     const Index*, double*, const Workers&);
extern template void sample_grid(const GridSampleSpec&, const float*, const float*, float*,
                                 const Workers&);
extern template void sample_grid(const GridSampleSpec&, const double*, const double*, double*,
                                 const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
