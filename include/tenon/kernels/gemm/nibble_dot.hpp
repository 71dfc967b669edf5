// Products with 4-bit weights whose input may be rounded to 8 bits, piece by piece.
//
//     for each row and piece: scale it to -127 .. 127, and round       round_pieces
//     for each tile, and each piece of the depth                       sum_nibble_tile
//       for each step of 8 depths: sums += weights . input, in integers
//       totals += (sums - zero points * the input's sum) * its scale * the weights' scales
//
// A lane of the packed weights holds a step of one column: its first quad in the low halves of the
// bytes, and its second in the high ones. They are unsigned.
#pragma once

#include <tenon/kernels/gemm/narrow_panel.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Writes one row as signed bytes, and the scale and the sum of each piece.
template <class T>
TENON_KERNEL void round_pieces(const NarrowGemmSpec& spec, const T* row, std::uint8_t* bytes,
                               RoundedPiece* pieces) {
  using simd::Words;
  using Floats = simd::Batch<T>;
  constexpr int lanes = simd::lanes<T>;
  constexpr int largest_byte = 127;
  constexpr int offset = 128; // bytes are rounded unsigned
  const Index piece = spec.piece();
  for (Index first = 0; first < spec.product.k; first += piece) {
    const Index size = lesser(piece, spec.product.k - first);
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
    *pieces++ = {magnitude / largest_byte, simd::reduce_sum(simd::to_floats(sums))};
  }
}

/// The `joined` way leaves its sums as two halves of 16 bits.
template <simd::ByteDot Dot, class Sums>
TENON_INLINE Sums add_nibble_products(Sums sums, simd::Words weights, simd::Words input) {
  simd::Words next = simd::to_raw(sums);
  if constexpr (Dot == simd::ByteDot::joined)
    next = simd::Words(simd::Shorts(next) + simd::multiply_bytes(weights, input));
  else next = simd::dot_bytes<Dot>(next, weights, input);
  return simd::in_register(simd::from_raw<std::uint32_t>(next));
}

/// A `NarrowTile` for an input that `round_pieces` wrote.
template <NarrowFormat Format, simd::ByteDot Dot, int Rows, int Panels>
TENON_KERNEL void sum_nibble_tile(const NarrowGemmSpec& spec, const NarrowTileJob& job,
                                  float* totals) {
  using simd::Words;
  using Sums = simd::Batch<std::uint32_t>;
  constexpr float middle = 8;
  const NarrowTilePlaces<Format, Rows, Panels> places(spec, job, totals);
  NextPanels<Format, Rows, Panels, nibble_step> next(spec, job);
  const auto* const a = static_cast<const std::uint8_t*>(job.a);
  const Index total = spec.product.k;
  const Index piece = spec.piece();
  const RoundedPiece* rounded[Rows];
  TENON_UNROLLED
  for (int row = 0; row < Rows; ++row)
    rounded[row] = job.pieces + lesser<Index>(row, job.rows - 1) * spec.pieces();
  Index block = 0;
  for (Index first = 0, number = 0; first < total; first += piece, ++number) {
    if (first == (block + 1) * spec.block) ++block;
    RegisterTile<ProductTypes<std::int8_t, std::uint8_t, std::uint32_t>, Rows,
                 Panels * narrow_panel_vectors>
        tile;
    tile.start(nullptr, 0);
    for (Index depth = first; depth < lesser(first + piece, total); depth += nibble_step) {
      next.fetch();
      TENON_UNROLLED
      for (unsigned half = 0; half < 2; ++half) {
        tile.each([&](Sums& sums, int row, int vector) TENON_INLINE_LAMBDA {
          const auto both =
              simd::load_raw<Words>(places.panels[vector / narrow_panel_vectors].row(depth) +
                                    vector % narrow_panel_vectors * simd::register_bytes);
          const auto quad =
              load_element<std::uint32_t>(a + places.rows[row] + depth + half * nibble_step / 2);
          sums = add_nibble_products<Dot>(sums, both >> 4 * half & 0x0F0F0F0FU,
                                          simd::repeated<Words>(quad));
        });
      }
    }
    tile.each([&](Sums sums, int row, int vector) TENON_INLINE_LAMBDA {
      const int panel = vector / narrow_panel_vectors;
      const int own = vector % narrow_panel_vectors;
      Words whole = simd::to_raw(sums);
      if constexpr (Dot == simd::ByteDot::joined)
        whole = simd::multiply_shorts(simd::Shorts(whole), simd::repeated<simd::Shorts>(1));
      const simd::Batch<float> zero = has_offset(Format)
                                          ? places.panels[panel].zero_points(block, own)
                                          : simd::broadcast(middle);
      const RoundedPiece& input = rounded[row][number];
      places.add_block(totals, block, panel, row, own,
                       simd::fma_scalar(input.sum, -zero, simd::to_floats(whole)) * input.scale);
    });
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
