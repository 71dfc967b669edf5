// Products with 4-bit weights whose input may be rounded to 8 bits, block by block.
//
//     for each row and block: scale it to -127 .. 127, and round       round_blocks
//     for each tile, and each block of the depth                       sum_nibble_tile
//       for each step of 8 depths: sums += weights . input, in integers
//       totals += sums * the input's scale * the weights' scales
//
// A lane of the packed weights holds a step of one column: its first quad in the low halves of the
// bytes, and its second in the high ones. They are unsigned and at most 15, so no sum in 16 bits
// can overflow, and each sum starts from what their middle, 8, contributes.
#pragma once

#include <tenon/kernels/gemm/narrow_panel.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int nibble_middle = 8;

/// Writes one row as signed bytes, and the scale and the sum of each block.
template <class T>
TENON_KERNEL void round_blocks(const NarrowGemmSpec& spec, const T* row, std::uint8_t* bytes,
                               RoundedBlock* blocks) {
  using simd::Words;
  using Floats = simd::Batch<T>;
  constexpr int lanes = simd::lanes<T>;
  constexpr int largest_byte = 127;
  constexpr int offset = 128; // bytes are rounded unsigned
  for (Index first = 0; first < spec.product.k; first += spec.block) {
    const Index size = lesser(spec.block, spec.product.k - first);
    const auto load = [&](Index at) TENON_INLINE_LAMBDA {
      return at < size ? simd::load_up_to(row + first + at, lesser<Index>(lanes, size - at))
                       : Floats(T{0});
    };
    // Compared as integers, magnitudes keep their order, and NaN is the largest.
    simd::Raw<std::int32_t> largest{};
    for (Index at = 0; at < size; at += lanes)
      largest =
          simd::Larger{}(largest, simd::Raw<std::int32_t>(simd::to_raw(load(at))) & 0x7FFFFFFF);
    const auto magnitude = std::bit_cast<T>(simd::fold_lanes(largest, simd::Larger{}));
    const Floats factor(magnitude == 0 ? 0 : largest_byte / magnitude);
    Words sums{};
    for (Index at = 0; at < size; at += simd::register_bytes) {
      Floats x[4];
      TENON_UNROLLED
      for (int i = 0; i < 4; ++i) x[i] = load(at + i * lanes) * factor;
      // Zero times a factor that overflowed is NaN.
      TENON_UNROLLED
      for (Floats& part : x) part = simd::select(part == part, part, Floats(T{0}));
      const simd::Bytes rounded =
          simd::round_to_bytes(x, simd::repeated<simd::Shorts>(offset)) ^ offset;
      simd::store_bytes(bytes + first + at, rounded, size - at);
      sums = simd::dot_bytes<simd::ByteDot::widened>(sums, Words(simd::repeated<simd::Bytes>(1)),
                                                     Words(rounded));
    }
    *blocks++ = {magnitude / largest_byte,
                 static_cast<std::int32_t>(simd::reduce_sum(simd::from_raw<std::uint32_t>(sums)))};
  }
}

/// A `NarrowTile` for an input that `round_blocks` wrote.
template <NarrowFormat Format, simd::ByteDot Dot, int Rows, int Panels>
TENON_KERNEL void sum_nibble_tile(const NarrowGemmSpec& spec, const NarrowTileJob& job,
                                  float* totals) {
  using simd::Words;
  using Sums = simd::Batch<std::uint32_t>;
  const NarrowTilePlaces<Format, Rows, Panels> places(spec, job);
  const Index blocks = spec.blocks();
  const auto* const a = static_cast<const std::uint8_t*>(job.a);
  for (Index block = 0; block < blocks; ++block) {
    const auto rounded = [&](int row) TENON_INLINE_LAMBDA {
      return job.blocks[lesser<Index>(row, job.rows - 1) * blocks + block];
    };
    RegisterTile<ProductTypes<std::int8_t, std::uint8_t, std::uint32_t>, Rows,
                 Panels * narrow_panel_vectors>
        tile;
    tile.each([&](Sums& sums, int row, int) TENON_INLINE_LAMBDA {
      sums = Sums(static_cast<std::uint32_t>(-nibble_middle * rounded(row).sum));
    });
    const Index last = lesser((block + 1) * spec.block, spec.product.k);
    for (Index depth = block * spec.block; depth < last; depth += nibble_step) {
      tile.each([&](Sums& sums, int row, int vector) TENON_INLINE_LAMBDA {
        const auto both =
            simd::load_raw<Words>(places.panels[vector / narrow_panel_vectors].row(depth) +
                                  vector % narrow_panel_vectors * simd::register_bytes);
        const Words weights[] = {both & 0x0F0F0F0FU, both >> 4U & 0x0F0F0F0FU};
        const auto quad = [&](int half) TENON_INLINE_LAMBDA {
          return simd::repeated<Words>(
              load_element<std::uint32_t>(a + places.rows[row] + depth + half * nibble_step / 2));
        };
        Words next = simd::to_raw(sums);
        if constexpr (Dot == simd::ByteDot::joined)
          next = simd::dot_joined(next, weights, quad(0), quad(1));
        else
          next = simd::dot_bytes<Dot>(simd::dot_bytes<Dot>(next, weights[0], quad(0)), weights[1],
                                      quad(1));
        sums = simd::from_raw<std::uint32_t>(next);
      });
    }
    tile.each([&](Sums sums, int row, int vector) TENON_INLINE_LAMBDA {
      const int panel = vector / narrow_panel_vectors;
      const int own = vector % narrow_panel_vectors;
      simd::Batch<float> sum = simd::to_floats(simd::to_raw(sums));
      if constexpr (has_offset(Format))
        sum -= places.panels[panel].zero_points(block, own) * static_cast<float>(rounded(row).sum);
      places.add_block(totals, block, panel, row, own, sum * rounded(row).scale);
    });
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
