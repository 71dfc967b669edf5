// Reads packed narrow weights, for the tiles of narrow.hpp and nibble_dot.hpp.
#pragma once

#include <tenon/kernels/gemm/narrow_spec.hpp>
#include <tenon/kernels/gemm/tile.hpp>
#include <tenon/simd/widen.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <NarrowFormat Format> class NarrowPanel {
public:
  using Floats = simd::Batch<float>;

  NarrowPanel() = default;
  TENON_INLINE NarrowPanel(const NarrowGemmSpec& spec, const std::byte* packed, Index panel)
      : start_(packed + panel * spec.panel_bytes()), scales_(spec.scales()),
        zero_points_(spec.zero_points()) {}

  TENON_INLINE const std::byte* row(Index depth) const { return start_ + depth * bytes; }
  TENON_INLINE Floats scales(Index block, int vector) const { return read(scales_, block, vector); }
  TENON_INLINE Floats zero_points(Index block, int vector) const {
    return read(zero_points_, block, vector);
  }

  /// A row as floats, without its scales.
  TENON_INLINE void widen(Index depth, Index block, Floats (&row)[narrow_panel_vectors]) const {
    const std::byte* const from = start_ + depth * bytes;
    if constexpr (Format == NarrowFormat::bfloat16) {
      const auto both = simd::load_raw<simd::Words>(from);
      row[0] = simd::from_raw<float>(simd::Raw<float>(both << 16U));
      row[1] = simd::from_raw<float>(simd::Raw<float>(both & 0xFFFF0000U));
    } else if constexpr (bits_of(Format) == 4) {
      const auto both = simd::widen_bytes(from);
      row[0] = simd::to_floats(simd::Raw<std::int32_t>(simd::Words(both) << 28U) >> 28);
      row[1] = simd::to_floats(both >> 4);
    } else {
      TENON_UNROLLED
      for (int vector = 0; vector < narrow_panel_vectors; ++vector) {
        const std::byte* const part = from + vector * bytes / narrow_panel_vectors;
        if constexpr (is_quantized(Format)) row[vector] = simd::to_floats(simd::widen_bytes(part));
        else row[vector] = simd::widen_float16(part);
      }
    }
    if constexpr (has_offset(Format)) {
      TENON_UNROLLED
      for (int vector = 0; vector < narrow_panel_vectors; ++vector)
        row[vector] -= zero_points(block, vector);
    }
  }

private:
  static constexpr Index bytes = narrow_row_bytes(Format);

  TENON_INLINE Floats read(Index offset, Index block, int vector) const {
    return simd::from_raw<float>(simd::load_raw<simd::Raw<float>>(
        start_ + offset + (block * narrow_panel_vectors + vector) * simd::register_bytes));
  }

  const std::byte* start_ = nullptr;
  Index scales_ = 0;
  Index zero_points_ = 0;
};

/// What one tile multiplies. Where it has room for more rows or panels, it repeats the last.
struct NarrowTileJob {
  const void* a;              ///< floats, or rounded bytes
  const RoundedPiece* pieces; ///< of those bytes, row after row
  Index a_row;
  Index rows;
  const std::byte* packed;
  IndexRange panels;
};

/// Writes its results as `totals[panel][row][column]`.
using NarrowTile = void (*)(const NarrowGemmSpec&, const NarrowTileJob&, float* totals);

template <NarrowFormat Format, int Rows, int Panels> struct NarrowTilePlaces {
  Index rows[Rows] = {};
  NarrowPanel<Format> panels[Panels];
  std::uintptr_t next = 0; ///< where the panels after these begin
  Index next_step = 0;     ///< how much of them to fetch for each depth of these

  TENON_INLINE NarrowTilePlaces(const NarrowGemmSpec& spec, const NarrowTileJob& job,
                                float* totals) {
    TENON_UNROLLED
    for (int i = 0; i < Rows * Panels * narrow_panel_vectors; ++i)
      simd::store(totals + i * simd::lanes<float>, simd::broadcast(0.0F));
    TENON_UNROLLED
    for (int row = 1; row < Rows; ++row) rows[row] = lesser<Index>(row, job.rows - 1) * job.a_row;
    TENON_UNROLLED
    for (int i = 0; i < Panels; ++i)
      panels[i] = {spec, job.packed, lesser(job.panels.first + i, job.panels.last - 1)};
    // The processor follows long panels by itself, and they would not stay in L2.
    const Index bytes = Panels * spec.panel_bytes();
    if (Rows > 1) return;
    next = simd::address_of(panels[0].row(0));
    if (bytes > l2_bytes / 4) return;
    next += static_cast<std::uintptr_t>(bytes);
    next_step = ceil_div(bytes, spec.product.k);
  }

  /// For a lone row, which waits on memory: fetches the next panels in step with `count` depths.
  TENON_INLINE void prefetch_next([[maybe_unused]] Index depth,
                                  [[maybe_unused]] Index count) const {
    if constexpr (Rows == 1) {
      // With their scales, they take a little more than their rows do.
      const Index lines = count * Panels * narrow_row_bytes(Format) / cache_line_bytes + 1;
      for (Index line = 0; line < lines; ++line)
        simd::prefetch_to_l2(
            next + static_cast<std::uintptr_t>(depth * next_step + line * cache_line_bytes));
    }
  }

  /// Scales one vector of a block's sums, and adds it to its total.
  TENON_INLINE void add_block(float* totals, Index block, int panel, int row, int vector,
                              simd::Batch<float> sum) const {
    float* const total =
        totals + (panel * Rows + row) * narrow_panel_columns + vector * simd::lanes<float>;
    if constexpr (is_quantized(Format))
      simd::store(total, simd::fma(sum, panels[panel].scales(block, vector), simd::load(total)));
    else simd::store(total, sum);
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
