// The register tiles of a sparse product: a few outputs by a few vectors of pixels.
#pragma once

#include <bit>
#include <utility>

#include <tenon/core/unroll.hpp>
#include <tenon/kernels/sparse_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Some consecutive pixels of every channel.
template <class T> struct SparseStrip {
  SparseEntries<T> entries;
  const T* x;
  Index line_step;
  Index pixels;
  Index channels;
  const bool* is_read;
  const T* bias;
  const T* residual;
  Index residual_step;
  T* out; ///< of the first channel that is asked for
  Index out_step;
  ClampBounds<T> clamp;
  ActivationPass<T> activate;
};

/// The entries of one tile, and which of its outputs to compute.
template <class T> struct TileRun {
  const T* weights;
  const BlockIndex* lines;
  Index count;
  Index ahead; ///< how many more lines may be read, to prefetch their input
  Index first_channel;
  unsigned wanted; ///< a bit for each output
  T* out;
};

/// `Rows` outputs of a tile that has `Height`, across a strip. With fewer, the tile is wider.
template <class T, int Height, int Rows> class SparseRows {
public:
  TENON_INLINE SparseRows(const SparseStrip<T>& strip, const TileRun<T>& run)
      : strip_(strip), run_(run) {
    unsigned left = run.wanted;
    TENON_UNROLLED for (int r = 0; r < Rows; ++r, left &= left - 1) {
      rows_[r] = Rows == Height ? r : std::countr_zero(left);
      if (strip.bias != nullptr && wants(r)) bias_[r] = strip.bias[run.first_channel + rows_[r]];
    }
  }

  /// No tile is left with one vector, which could not hide the latency of its sums.
  TENON_INLINE void by_tiles() const {
    Index left = ceil_div(strip_.pixels, lanes);
    Index pixel = 0;
    for (; left >= widest && left != widest + 1; left -= widest, pixel += widest * lanes)
      tile<widest>(pixel);
    while (left > 0) {
      const Index vectors = left > widest ? left / 2 : left;
      narrower_tile<widest - 1>(vectors, pixel);
      left -= vectors;
      pixel += vectors * lanes;
    }
  }

  /// The last vector of a strip overlaps the one before, unless it is the only one.
  template <int Vectors> TENON_INLINE void tile(Index pixel) const {
    const Index count = Vectors == 1 ? strip_.pixels : lanes;
    const Index tail = lesser((Vectors - 1) * lanes, strip_.pixels - pixel - count);
    const auto at = [tail](int v)
                        TENON_INLINE_LAMBDA { return v == Vectors - 1 ? tail : v * lanes; };
    Batch sums[Rows][Vectors];
    TENON_UNROLLED for (int r = 0; r < Rows; ++r) {
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = simd::broadcast(bias_[r]);
    }

    const T* const x = strip_.x + pixel;
    const T* weights = run_.weights;
    for (Index entry = 0; entry < run_.count; ++entry, weights += Height) {
      const T* const line = x + run_.lines[entry] * strip_.line_step;
      prefetch<Vectors>(x + run_.lines[entry + run_.ahead] * strip_.line_step);
      Batch inputs[Vectors];
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) {
        inputs[v] = simd::load_up_to(line + at(v), count);
        if constexpr (Rows > 1) inputs[v] = simd::in_register(inputs[v]);
      }
      TENON_UNROLLED for (int r = 0; r < Rows; ++r) {
        TENON_UNROLLED for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = simd::fma_scalar(weights[row(r)], inputs[v], sums[r][v]);
        }
      }
    }

    TENON_UNROLLED for (int r = 0; r < Rows; ++r) {
      if (wants(r)) store(sums[r], r, pixel, at, count);
    }
  }

  /// One pixel, with a vector down the outputs.
  template <class Step> TENON_INLINE void single(Index pixel, Step line_step) const {
    using Column = std::conditional_t<Height == 1, T, simd::Raw<T, Height>>;
    const auto add_term = [&](Column& sum, Index entry) TENON_INLINE_LAMBDA {
      Column weights;
      std::memcpy(&weights, run_.weights + entry * Height, sizeof weights);
      sum += weights * strip_.x[run_.lines[entry] * line_step + pixel];
    };
    constexpr int chains = 4;
    Column sums[chains] = {};
    Index entry = 0;
    // A short row has one loop, as the end of each is mispredicted.
    for (; run_.count >= 4 * chains && entry + chains <= run_.count; entry += chains) {
      TENON_UNROLLED for (int i = 0; i < chains; ++i) add_term(sums[i], entry + i);
    }
    for (; entry < run_.count; ++entry) add_term(sums[0], entry);
    const Column total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    T results[Height];
    std::memcpy(results, &total, sizeof results);
    TENON_UNROLLED for (int r = 0; r < Height; ++r) {
      if (!wants(r)) continue;
      T result = results[r] + bias_[r];
      if (strip_.residual != nullptr) result += residual(r)[pixel];
      if (strip_.clamp.active) result = clamped(result, strip_.clamp.low, strip_.clamp.high);
      out(r)[pixel] = result;
    }
  }

private:
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr int widest = tile_vectors(Rows);

  TENON_INLINE Index row(int r) const { return Rows == Height ? r : rows_[r]; }
  TENON_INLINE bool wants(int r) const {
    return Rows < Height || Rows == 1 || (run_.wanted >> r & 1U) != 0;
  }
  TENON_INLINE T* out(int r) const { return run_.out + row(r) * strip_.out_step; }
  TENON_INLINE const T* residual(int r) const {
    return strip_.residual + (run_.first_channel + row(r)) * strip_.residual_step;
  }

  template <int Vectors> TENON_INLINE void narrower_tile(Index vectors, Index pixel) const {
    if (Vectors == 2 || vectors == Vectors) return tile<Vectors>(pixel);
    if constexpr (Vectors > 2) narrower_tile<Vectors - 1>(vectors, pixel);
  }

  /// The processor cannot guess which lines come next, and they are seldom in the first cache.
  template <int Vectors> TENON_INLINE static void prefetch(const T* line) {
    constexpr Index bytes = lesser<Index>(Vectors * simd::register_bytes, 4 * cache_line_bytes);
    TENON_UNROLLED for (Index byte = 0; byte < bytes; byte += cache_line_bytes) {
      simd::prefetch_to_l1(simd::address_of(line) + static_cast<std::uintptr_t>(byte));
    }
  }

  template <int Vectors, class At>
  TENON_INLINE void store(Batch (&sums)[Vectors], int r, Index pixel, const At& at,
                          Index count) const {
    if (strip_.residual != nullptr) {
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[v] += simd::load_up_to(residual(r) + pixel + at(v), count);
      }
    }
    if (strip_.clamp.active) {
      TENON_UNROLLED for (int v = 0; v < Vectors; ++v) sums[v] = strip_.clamp(sums[v]);
    }
    TENON_UNROLLED for (int v = 0; v < Vectors; ++v) {
      simd::store_up_to(out(r) + pixel + at(v), sums[v], count);
    }
  }

  const SparseStrip<T>& strip_;
  const TileRun<T>& run_;
  Index rows_[Rows] = {};
  T bias_[Rows] = {};
};

template <class T, int Height>
TENON_INLINE TileRun<T> tile_run(const SparseStrip<T>& strip, Index tile, Index last_entry,
                                 T* out) {
  constexpr Index prefetch_distance = 8;
  const Index first = strip.entries.starts[tile];
  const Index end = strip.entries.starts[tile + 1];
  unsigned wanted = 0;
  TENON_UNROLLED for (int r = 0; r < Height; ++r) {
    const Index channel = tile * Height + r;
    const bool is_wanted = (r == 0 || channel < strip.channels) &&
                           (strip.is_read == nullptr || strip.is_read[channel]);
    wanted |= unsigned{is_wanted} << r;
  }
  return {strip.entries.weights + first * Height,
          strip.entries.lines + first,
          end - first,
          lesser(prefetch_distance, last_entry - end),
          tile * Height,
          wanted,
          out};
}

/// Calls `body(run)` for each tile that has a wanted output, and then activates those.
template <class T, int Height, class Body>
TENON_INLINE void for_each_tile(const SparseStrip<T>& strip, IndexRange tiles, const Body& body) {
  const Index last_entry = strip.entries.starts[tiles.last];
  T* out = strip.out;
  for (Index tile = tiles.first; tile < tiles.last; ++tile, out += Height * strip.out_step) {
    const TileRun<T> run = tile_run<T, Height>(strip, tile, last_entry, out);
    if (run.wanted != 0) body(run);
    for (unsigned left = run.wanted; strip.activate != nullptr && left != 0; left &= left - 1)
      strip.activate(out + std::countr_zero(left) * strip.out_step, 1, 0, strip.pixels);
  }
}

// These take a copy of the strip, which their stores cannot be thought to change.

template <class T, int Height, int Rows>
[[gnu::noinline]] void multiply_rows(const SparseStrip<T>& given, const TileRun<T>& given_run) {
  const SparseStrip<T> strip = given;
  const TileRun<T> run = given_run;
  SparseRows<T, Height, Rows>(strip, run).by_tiles();
}

/// A matrix times a vector has so little to do for each tile that it gets a loop of its own.
template <class T, int Height>
[[gnu::noinline]] void multiply_pixels(SparseStrip<T> strip, IndexRange tiles) {
  // An activation wants whole vectors, so it takes all the channels at once if they are contiguous.
  const ActivationPass<T> activate_all =
      strip.out_step == strip.pixels ? std::exchange(strip.activate, nullptr) : nullptr;
  const auto multiply = [&](auto pixels, auto line_step) TENON_INLINE_LAMBDA {
    for_each_tile<T, Height>(strip, tiles, [&](const TileRun<T>& run) TENON_INLINE_LAMBDA {
      const SparseRows<T, Height, Height> rows(strip, run);
      for (Index pixel = 0; pixel < pixels; ++pixel) rows.single(pixel, line_step);
    });
  };
  if (strip.pixels == 1 && strip.line_step == 1) multiply(Constant<1>{}, Constant<1>{});
  else multiply(strip.pixels, strip.line_step);
  const Index channels = lesser(tiles.last * Height, strip.channels) - tiles.first * Height;
  if (activate_all != nullptr) activate_all(strip.out, 1, 0, channels * strip.pixels);
}

template <class T, int Height> void multiply_strip(SparseStrip<T> strip, IndexRange tiles) {
  if (strip.pixels <= most_single_pixels) return multiply_pixels<T, Height>(strip, tiles);
  for_each_tile<T, Height>(strip, tiles, [&](const TileRun<T>& run) TENON_INLINE_LAMBDA {
    if (strip.pixels <= simd::lanes<T>)
      return SparseRows<T, Height, Height>(strip, run).template tile<1>(0);
    if constexpr (Height == 4) {
      if (std::popcount(run.wanted) == 1) return multiply_rows<T, Height, 1>(strip, run);
      if (std::popcount(run.wanted) == 2) return multiply_rows<T, Height, 2>(strip, run);
    }
    SparseRows<T, Height, Height>(strip, run).by_tiles();
  });
}

template <class T> using StripProduct = void (*)(SparseStrip<T>, IndexRange tiles);

} // namespace tenon::inline TENON_ISA::detail
