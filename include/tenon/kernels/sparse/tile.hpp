// The register tiles of a sparse product: a few outputs by a few vectors of pixels.
//
// Layout: NCHW. Loops over a strip: tile of output channels, some vectors of pixels, entry.
#pragma once

#include <utility>

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/sparse/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Some consecutive pixels of every channel.
template <class T> struct SparseStrip {
  SparseEntries<T> entries;
  bool has_all_weights;
  bool prefetches;
  const T* x;
  Index line_step;
  Index pixels;
  const bool* is_read;
  const T* bias;
  const T* residual;
  Index residual_step;
  T* out; ///< of the first channel that is asked for
  Index out_step;
  bool is_compact; ///< channels that are not read get no room in `out`
  ClampBounds<T> clamp;
  ActivationPass<T> activate;

  TENON_INLINE bool wants(Index channel) const { return is_read == nullptr || is_read[channel]; }
};

/// One count of bytes serves several arrays, where the compiler would scale an index for each.
template <class T> TENON_INLINE const T* after_bytes(const T* start, Index bytes) {
  return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(start) + bytes);
}

/// Up to four outputs whose weights multiply the same lines.
template <class T> struct RowGroup {
  const BlockIndex* lines;
  Index count;
  const T* weights[4];
  T bias[4];
  const T* residual[4];
  T* out[4];
};

/// `Rows` outputs across a strip, of a weight whose entries have `Height`. With fewer, tiles are
/// wider.
template <class T, int Height, int Rows> class SparseRows {
public:
  TENON_KERNEL static void multiply(const SparseStrip<T>& strip, const RowGroup<T>& group) {
    if (strip.pixels <= lanes) return tile<1>(strip, group, 0);
    // No tile is left with one vector, which could not hide the latency of its sums.
    Index left = ceil_div(strip.pixels, lanes);
    Index pixel = 0;
    for (; left >= widest && left != widest + 1; left -= widest, pixel += widest * lanes)
      tile<widest>(strip, group, pixel);
    while (left > 0) {
      const Index vectors = left > widest ? left / 2 : left;
      narrower_tile<widest - 1>(vectors, strip, group, pixel);
      left -= vectors;
      pixel += vectors * lanes;
    }
  }

private:
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr int widest = tile_vectors(Rows);
  static constexpr Index prefetch_distance = 8; ///< in entries; an estimate

  /// The processor cannot guess which lines come next.
  template <int Vectors> TENON_INLINE static void prefetch(const T* line) {
    constexpr Index bytes = lesser<Index>(Vectors * simd::register_bytes, 4 * cache_line_bytes);
    TENON_UNROLLED for (Index byte = 0; byte < bytes; byte += cache_line_bytes) {
      simd::prefetch_to_l1(simd::address_of(line) + static_cast<std::uintptr_t>(byte));
    }
  }

  template <int Vectors>
  TENON_INLINE static void narrower_tile(Index vectors, const SparseStrip<T>& strip,
                                         const RowGroup<T>& group, Index pixel) {
    if (Vectors == 2 || vectors == Vectors) return tile<Vectors>(strip, group, pixel);
    if constexpr (Vectors > 2) narrower_tile<Vectors - 1>(vectors, strip, group, pixel);
  }

  template <int Vectors, class Body> TENON_INLINE static void for_each_sum(const Body& body) {
    TENON_UNROLLED for (int r = 0; r < Rows; ++r) {
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) body(r, v);
    }
  }

  /// The last vector of a strip overlaps the one before, unless it is the only one.
  template <int Vectors>
  TENON_INLINE static void tile(const SparseStrip<T>& strip, const RowGroup<T>& group,
                                Index pixel) {
    const Index count = Vectors == 1 ? strip.pixels : lanes;
    const Index last = lesser(pixel + (Vectors - 1) * lanes, strip.pixels - count);
    const auto at = [&](int v)
                        TENON_INLINE_LAMBDA { return v == Vectors - 1 ? last : pixel + v * lanes; };
    Batch sums[Rows][Vectors];
    for_each_sum<Vectors>([&](int r, int v)
                              TENON_INLINE_LAMBDA { sums[r][v] = simd::broadcast(group.bias[r]); });

    const T* const x = simd::opaque(strip.x + pixel);
    const T* const x_last = simd::opaque(strip.x + last);
    const Index line_bytes = strip.line_step * Index{sizeof(T)};
    const Index end = group.count * Index{sizeof(BlockIndex)};
    const Index prefetching_end =
        strip.prefetches ? end - prefetch_distance * Index{sizeof(BlockIndex)} : 0;
    for (Index i = 0; i < end; i = simd::opaque(i + Index{sizeof(BlockIndex)})) {
      const Index line = simd::opaque(*after_bytes(group.lines, i) * line_bytes);
      const auto input = [&](int v) TENON_INLINE_LAMBDA {
        const Batch loaded =
            simd::load_up_to(after_bytes(v == Vectors - 1 ? x_last : x + v * lanes, line), count);
        return Rows > 1 ? simd::in_register(loaded) : loaded;
      };
      if (i < prefetching_end)
        prefetch<Vectors>(
            after_bytes(x, *after_bytes(group.lines + prefetch_distance, i) * line_bytes));
      add_entry(group, i * Height * Index{sizeof(T) / sizeof(BlockIndex)}, input, sums);
    }

    if (strip.residual != nullptr)
      for_each_sum<Vectors>([&](int r, int v) TENON_INLINE_LAMBDA {
        sums[r][v] += simd::load_up_to(group.residual[r] + at(v), count);
      });
    if (strip.clamp.active)
      for_each_sum<Vectors>([&](int r, int v)
                                TENON_INLINE_LAMBDA { sums[r][v] = strip.clamp(sums[r][v]); });
    TENON_UNROLLED for (int r = 0; r < Rows; ++r) {
      T* const out = group.out[r];
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v)
          simd::store_up_to(out + at(v), sums[r][v], count);
    }
  }

  /// Whichever of the inputs and the weights are fewer wait in registers.
  template <int Vectors, class Input>
  TENON_INLINE static void add_entry(const RowGroup<T>& group, Index offset, const Input& input,
                                     Batch (&sums)[Rows][Vectors]) {
    const auto weight = [&](int r)
                            TENON_INLINE_LAMBDA { return *after_bytes(group.weights[r], offset); };
    if constexpr (Vectors <= Rows) {
      Batch inputs[Vectors];
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) inputs[v] = input(v);
      for_each_sum<Vectors>([&](int r, int v) TENON_INLINE_LAMBDA {
        sums[r][v] = simd::fma_scalar(weight(r), inputs[v], sums[r][v]);
      });
    } else {
      T weights[Rows];
      TENON_UNROLLED for (int r = 0; r < Rows; ++r) weights[r] = weight(r);
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) {
        const Batch one = input(v);
        TENON_UNROLLED for (int r = 0; r < Rows; ++r) sums[r][v] =
            simd::fma_scalar(weights[r], one, sums[r][v]);
      }
    }
  }
};

/// One pixel of a tile's outputs, with a vector down them.
template <class T, int Height, class Step>
TENON_INLINE void multiply_pixel(const SparseStrip<T>& strip, Index tile, Index pixel,
                                 Step line_step, T (&results)[Height]) {
  using Column = std::conditional_t<Height == 1, T, simd::Raw<T, Height>>;
  const auto add_term = [&](Column& sum, Index entry) TENON_INLINE_LAMBDA {
    Column weights;
    std::memcpy(&weights, strip.entries.weights + entry * Height, sizeof weights);
    sum += weights * strip.x[strip.entries.lines[entry] * line_step + pixel];
  };
  constexpr int chains = 4;
  Column sums[chains] = {};
  Index entry = strip.entries.starts[tile];
  const Index end = strip.entries.starts[tile + 1];
  // A short row has one loop, as the end of each is mispredicted.
  for (const bool is_long = end - entry >= 4 * chains; is_long && entry + chains <= end;
       entry += chains) {
    TENON_UNROLLED for (int i = 0; i < chains; ++i) add_term(sums[i], entry + i);
  }
  for (; entry < end; ++entry) add_term(sums[0], entry);
  const Column total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  std::memcpy(results, &total, sizeof results);
}

/// A matrix times a vector has so little to do for each tile that it gets a loop of its own, which
/// computes unread channels too. Its stores cannot be thought to change its copy of the strip.
template <class T, int Height>
TENON_KERNEL void multiply_pixels(SparseStrip<T> strip, IndexRange channels) {
  const auto multiply = [&](auto pixels, auto line_step) TENON_INLINE_LAMBDA {
    for (Index tile = channels.first / Height; tile * Height < channels.last; ++tile) {
      for (Index pixel = 0; pixel < pixels; ++pixel) {
        T results[Height];
        multiply_pixel(strip, tile, pixel, line_step, results);
        TENON_UNROLLED for (int r = 0; r < Height; ++r) {
          const Index channel = tile * Height + r;
          if (channel >= channels.last) break;
          T result = results[r];
          if (strip.bias != nullptr) result += strip.bias[channel];
          if (strip.residual != nullptr)
            result += strip.residual[channel * strip.residual_step + pixel];
          if (strip.clamp.active) result = clamped(result, strip.clamp.low, strip.clamp.high);
          strip.out[(channel - channels.first) * strip.out_step + pixel] = result;
        }
      }
    }
  };
  if (strip.pixels == 1 && strip.line_step == 1) multiply(Constant<1>{}, Constant<1>{});
  else multiply(strip.pixels, strip.line_step);
  if (strip.activate == nullptr) return;
  // An activation wants whole vectors, so it takes all the channels at once if they are contiguous.
  if (strip.out_step == strip.pixels)
    strip.activate(strip.out, 1, 0, channels.size() * strip.pixels);
  else strip.activate(strip.out, channels.size(), strip.out_step, strip.pixels);
}

template <class T, int Height, int Rows = Height>
TENON_INLINE void multiply_group(const SparseStrip<T>& strip, const RowGroup<T>& group, int rows) {
  if (rows == Rows) SparseRows<T, Height, Rows>::multiply(strip, group);
  else if constexpr (Rows > 1) multiply_group<T, Height, Rows - 1>(strip, group, rows);
}

/// The wanted outputs of a tile are one group. With all the weights every tile has the same lines,
/// so a group is filled from several. Unless the strip is compact, `channels` starts at a tile.
template <class T, int Height>
void multiply_strip(const SparseStrip<T>& strip, IndexRange channels) {
  keep_stores();
  if (strip.pixels == 0) return;
  if (strip.pixels <= most_single_pixels && !strip.is_compact)
    return multiply_pixels<T, Height>(strip, channels);
  const SparseEntries<T> entries = strip.entries;
  T* out = strip.out;
  for (Index channel = channels.first; channel < channels.last;) {
    const Index tile = channel / Height;
    const Index end =
        strip.has_all_weights ? channels.last : lesser((tile + 1) * Height, channels.last);
    RowGroup<T> group;
    group.lines = entries.lines + entries.starts[tile];
    group.count = entries.starts[tile + 1] - entries.starts[tile];
    int rows = 0;
    for (; channel < end && rows < Height; ++channel) {
      const auto place = static_cast<std::size_t>(channel);
      group.weights[rows] =
          entries.weights + Index{entries.starts[place / Height]} * Height + place % Height;
      group.bias[rows] = strip.bias == nullptr ? 0 : strip.bias[channel];
      group.residual[rows] = offset_if_present(strip.residual, channel * strip.residual_step);
      group.out[rows] = out;
      const bool is_wanted = strip.wants(channel);
      rows += is_wanted ? 1 : 0;
      out += is_wanted || !strip.is_compact ? strip.out_step : 0;
    }
    multiply_group<T, Height>(strip, group, rows);
    for (int r = 0; r < rows && strip.activate != nullptr; ++r)
      strip.activate(group.out[r], 1, 0, strip.pixels);
  }
}

template <class T> using StripProduct = void (*)(const SparseStrip<T>&, IndexRange channels);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
